//===- TrafficTest.cpp - The statistics against a transport's own count ---===//

#include "Plan.h"

#include <cstring>

namespace attn::test {

/// Makes a call as one rank, whose peers agree to it and send zeros,
/// and compares the bytes that it asks them for with its statistics.
static void checkBytesReceived(const Plan &plan, int64_t rank) {
  int64_t arrived = 0;
  attn_transport transport = {};
  transport.struct_size = sizeof transport;
  transport.rank_count = std::ssize(plan.ranks);
  transport.rank = rank;
  transport.state = &arrived;
  transport.start = [](void *state, int64_t sendCount,
                       const attn_message *sends, int64_t count,
                       const attn_message *receives, void **) -> const char * {
    // The tensors here are smaller than what ranks compare their calls by.
    constexpr int64_t claimBytes = 512;
    for (const attn_message &message : std::span(receives, count)) {
      if (sendCount && message.bytes >= claimBytes) {
        std::memcpy(message.data, sends->data, message.bytes);
      } else {
        std::memset(message.data, 0, message.bytes);
        *static_cast<int64_t *>(state) += message.bytes;
      }
    }
    return nullptr;
  };
  transport.wait = [](void *, void *) -> const char * { return nullptr; };
  attn_context_params params = {};
  params.struct_size = sizeof params;
  check(attn_communicator_create_custom(&transport, &params.communicator));
  attn_context *context = nullptr;
  check(attn_context_create(&params, &context));

  Program program = plan.makeProgram();
  std::vector<float> source(getDenseBytes(plan.shape, 1)), result = source;
  attn_buffer buffers[] = {{source.data(), nullptr}, {result.data(), nullptr}};
  check(attn_call(&program.function, context, nullptr, buffers, buffers + 1));
  EXPECT_GT(arrived, 0);
  EXPECT_EQ(
      ask<attn_statistics>(attn_context_statistics, context).bytes_received,
      arrived);
  check(attn_context_destroy(context));
  check(attn_communicator_destroy(params.communicator));
}

TEST(Traffic, SumsCountWhatArrives) {
  for (attn_element_type type : {ATTN_F32, ATTN_BF16}) {
    for (int64_t columns : {1, 7, 8}) {
      Plan whole =
          planMatrix(ATTN_RT_ALL_REDUCE, 3, 2, columns, {ATTN_F32, type});
      Plan uneven =
          planMatrix(ATTN_RT_REDUCE_SCATTER, 3, 2, columns, {ATTN_F32, type});
      uneven.ranks[0].wanted[0] = range(0, 3);
      uneven.ranks[1].wanted[0] = range(3, 1);
      for (int64_t rank : {0, 1, 2}) {
        checkBytesReceived(whole, rank);
        checkBytesReceived(uneven, rank);
      }
    }
  }
}

} // namespace attn::test
