//===- Abi.cpp - Entry points for compiled bodies -------------------------===//

#include "Device/Cpu/ThreadPool.h"
#include "Execution/AllReduce.h"
#include "Execution/Execution.h"
#include "Execution/Matmul.h"
#include "Execution/Program.h"

using namespace attn::runtime;

/// Serves a request of the body that `call` runs.
template <typename Request>
static void serve(attn_rt_call *call, const char *location, Request request) {
  auto &execution = static_cast<Execution &>(*call);
  execution.attempt(location, [&] { request(execution); });
}

/// An exchange is null after a failure, and in a run that plans none.
template <typename Request>
static void serve(attn_rt_exchange *handle, Request request) {
  if (auto *exchange = static_cast<Exchange *>(handle))
    exchange->execution.attempt(exchange->location,
                                [&] { request(*exchange); });
}

void attn_rt_bind(attn_rt_call *call, int64_t tensor, const int64_t *extents,
                  const attn_index_set *part, const int64_t *runs,
                  attn_rt_view *view) {
  *view = {};
  serve(call, nullptr, [&](Execution &execution) {
    *view = execution.bind(tensor, extents, part, runs);
  });
}

void attn_rt_get_balanced_part(attn_rt_call *call, int64_t extent,
                               int64_t parts, int64_t index, int64_t *chunks) {
  static_assert(std::tuple_size_v<attn::Chunks> == ATTN_MAX_RUNS);
  std::fill_n(chunks, 2 * ATTN_MAX_RUNS, 0);
  serve(call, nullptr, [&](Execution &execution) {
    for (auto [begin, end] :
         execution.getDocuments().getPart(extent, parts, index)) {
      *chunks++ = begin;
      *chunks++ = end;
    }
  });
}

void attn_rt_get_document_span(attn_rt_call *call, int64_t position,
                               int64_t firstEntry, int64_t endEntry,
                               int64_t length, int64_t *span) {
  span[0] = span[1] = 0;
  serve(call, nullptr, [&](Execution &execution) {
    auto [begin, end] = execution.getDocuments().findSpan(
        {firstEntry, endEntry}, length, position);
    span[0] = begin;
    span[1] = end;
  });
}

void attn_rt_check(attn_rt_call *call, const char *location,
                   const char *subject, int64_t value, int64_t low,
                   int64_t high) {
  if (low <= value && value <= high)
    return;
  serve(call, location, [&](Execution &) {
    throw Error(ATTN_INVALID_ARGUMENT, subject, " is ", value, ", but must be ",
                low == high   ? concat(low)
                : value < low ? concat("at least ", low)
                              : concat("at most ", high));
  });
}

void attn_rt_get_alarm(attn_rt_call *call, const char *location,
                       const char *message, attn_rt_alarm *alarm) {
  *alarm = {};
  serve(call, location, [&](Execution &execution) {
    *alarm = execution.getAlarm(location, message);
  });
}

void *attn_rt_allocate(attn_rt_call *call, int64_t bytes) {
  Address address = 0;
  serve(call, nullptr, [&](Execution &execution) {
    address = execution.getWorkspace().allocate(bytes);
  });
  return toPointer(address);
}

void attn_rt_free(attn_rt_call *call, void *data) {
  serve(call, nullptr,
        [&](Execution &execution) { execution.free(toAddress(data)); });
}

void attn_rt_copy(attn_rt_call *call, const attn_rt_view *source,
                  const attn_rt_view *destination) {
  serve(call, nullptr,
        [&](Execution &execution) { execution.copy(*source, *destination); });
}

void *attn_rt_get_constant(attn_rt_call *call, int64_t id, const void *data,
                           int64_t bytes) {
  Address address = 0;
  serve(call, nullptr, [&](Execution &execution) {
    address = execution.getConstant({id, data, bytes});
  });
  return toPointer(address);
}

void attn_rt_multiply(attn_rt_call *call, const char *location,
                      const attn_rt_matmul *matmul) {
  serve(call, location,
        [&](Execution &execution) { multiply(execution, *matmul); });
}

void attn_rt_launch(attn_rt_call *call, const char *location,
                    const attn_rt_kernel *kernel, int64_t blocks,
                    int64_t operandCount, const attn_rt_operand *operands,
                    int64_t scalarCount, const int64_t *scalars) {
  serve(call, location, [&](Execution &execution) {
    execution.launch({*kernel, blocks, std::span(operands, operandCount),
                      std::span(scalars, scalarCount)});
  });
  // The check has a location of its own.
  serve(call, nullptr, [](Execution &execution) { execution.checkAlarm(); });
}

int64_t attn_rt_get_concurrency(attn_rt_call *call) {
  return static_cast<Execution &>(*call).getConcurrency();
}

void attn_rt_await_turn(int32_t *counter, int32_t turn) {
  awaitTurn(*counter, turn);
}

attn_rt_exchange *attn_rt_exchange_create(attn_rt_call *call,
                                          const char *location, int64_t kind,
                                          const attn_rt_view *source,
                                          const attn_rt_view *destination) {
  Exchange *exchange = nullptr;
  serve(call, location, [&](Execution &execution) {
    requireOfLibrary(kind == ATTN_RT_SEND_RECV || kind == ATTN_RT_ALL_GATHER ||
                         kind == ATTN_RT_ALL_TO_ALL,
                     "an exchange that copies has the kind ", kind);
    exchange = execution.addExchange(std::make_unique<CopyExchange>(
        execution, location, attn_rt_exchange_kind(kind), *source,
        *destination));
  });
  return exchange;
}

static SumTypes checkSumTypes(const View &source, int64_t from,
                              const View &destination, int64_t to) {
  requireOfLibrary(from == ATTN_F32 || from == ATTN_BF16
                       ? to == ATTN_F32 || to == ATTN_F16 || to == ATTN_BF16
                       : from == ATTN_F64 && to == from,
                   "it sums from type ", from, " to type ", to);
  requireOfLibrary(source.element_bytes == getElementBytes(from) &&
                       destination.element_bytes == getElementBytes(to),
                   "the views of a sum do not match its types");
  return {attn_element_type(from), attn_element_type(to)};
}

attn_rt_exchange *
attn_rt_exchange_create_sum(attn_rt_call *call, const char *location,
                            int64_t kind, const attn_rt_view *source,
                            int64_t sourceType, const attn_rt_view *destination,
                            int64_t destinationType) {
  Exchange *exchange = nullptr;
  serve(call, location, [&](Execution &execution) {
    SumTypes types =
        checkSumTypes(*source, sourceType, *destination, destinationType);
    if (kind == ATTN_RT_ALL_REDUCE) {
      exchange = execution.addExchange(std::make_unique<AllReduce>(
          execution, location, *source, *destination, types));
      return;
    }
    requireOfLibrary(kind == ATTN_RT_SEND_RECV ||
                         kind == ATTN_RT_REDUCE_SCATTER,
                     "an exchange that sums has the kind ", kind);
    exchange = execution.addExchange(std::make_unique<SumExchange>(
        execution, location, attn_rt_exchange_kind(kind), *source, *destination,
        types));
  });
  return exchange;
}

void attn_rt_exchange_add_member(attn_rt_exchange *handle, int64_t rank,
                                 const attn_index_set *held,
                                 const attn_index_set *wanted,
                                 const int64_t *runs) {
  serve(handle, [&](Exchange &exchange) {
    exchange.addMember(rank, held, wanted, runs);
  });
}

void attn_rt_exchange_start(attn_rt_exchange *handle, int64_t flags) {
  serve(handle, [&](Exchange &exchange) {
    exchange.execution.startExchange(exchange, flags);
  });
}

void attn_rt_exchange_advance(attn_rt_exchange *handle) {
  serve(handle, [](Exchange &exchange) { exchange.advance(); });
}

void attn_rt_exchange_wait(attn_rt_call *call, int64_t count,
                           attn_rt_exchange *const *handles) {
  serve(call, nullptr, [&](Execution &execution) {
    std::vector<Exchange *> exchanges;
    for (attn_rt_exchange *handle : std::span(handles, count))
      if (handle)
        exchanges.push_back(static_cast<Exchange *>(handle));
    execution.finishExchanges(exchanges);
  });
}

attn_rt_transfer *attn_rt_transfer_start(attn_rt_call *call,
                                         const char *location, int64_t count,
                                         const attn_rt_view *const *sources,
                                         int64_t to, int64_t from, int64_t dim,
                                         int64_t size) {
  SendRecv *transfer = nullptr;
  serve(call, location, [&](Execution &execution) {
    transfer = &execution.startSendRecv(location, std::span(sources, count), to,
                                        from, dim, size);
  });
  return transfer;
}

void attn_rt_transfer_wait(attn_rt_call *call, attn_rt_transfer *transfer,
                           int64_t count, attn_rt_view *received) {
  std::fill_n(received, count, attn_rt_view());
  serve(call, nullptr, [&](Execution &execution) {
    execution.finishSendRecv(transfer, std::span(received, count));
  });
}
