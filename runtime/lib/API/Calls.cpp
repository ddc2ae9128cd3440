//===- Calls.cpp - Entry points for contexts and calls --------------------===//

#include "API/Boundary.h"
#include "Execution/Context.h"
#include "Execution/Execution.h"
#include "Execution/Program.h"
#include "Support/Interruption.h"

using namespace attn::runtime;

static Context &unwrap(attn_context *context) {
  return static_cast<Context &>(ATTN_DEREF(context));
}

void attn_set_interrupt_check(int (*isInterrupted)(void *), void *state) {
  interruptCheck = {isInterrupted, state};
}

attn_status attn_context_create(const attn_context_params *params,
                                attn_context **context) {
  return guard([&] {
    attn_context *&result = ATTN_DEREF(context);
    result = new Context(params ? readStruct(*params) : attn_context_params{});
  });
}

attn_status attn_context_destroy(attn_context *context) {
  return guard([&] { delete static_cast<Context *>(context); });
}

attn_status attn_context_synchronize(attn_context *context) {
  return guard([&] { unwrap(context).synchronize(); });
}

attn_status attn_context_statistics(const attn_context *context,
                                    attn_statistics *statistics) {
  return guard([&] {
    auto &self = static_cast<const Context &>(ATTN_DEREF(context));
    writeStruct(ATTN_DEREF(statistics), self.getStatistics());
  });
}

attn_status attn_memory_allocate(attn_context *context, size_t bytes,
                                 void **data) {
  return guard([&] {
    void *&result = ATTN_DEREF(data);
    result = unwrap(context).allocate(bytes);
  });
}

attn_status attn_memory_free(attn_context *context, void *data) {
  return guard([&] { unwrap(context).deallocate(data); });
}

attn_status attn_memory_upload(attn_context *context, void *device,
                               const void *host, size_t bytes) {
  return guard([&] {
    require(bytes == 0 || (device && host), "an upload's address is null");
    unwrap(context).upload(device, host, bytes);
  });
}

attn_status attn_memory_download(attn_context *context, void *host,
                                 const void *device, size_t bytes) {
  return guard([&] {
    require(bytes == 0 || (device && host), "a download's address is null");
    unwrap(context).download(host, device, bytes);
  });
}

/// `getOptions` runs inside the guard, so that its failure also aborts.
template <typename GetOptions>
static attn_status call(const attn_function *function, attn_context *context,
                        const int64_t *extents, const attn_buffer *arguments,
                        const attn_buffer *results, GetOptions getOptions) {
  return guard([&] {
    Context &self = unwrap(context);
    abortOnFailure(self.getCommunicator(), [&] {
      checkAbiVersion(*ATTN_DEREF(function).program);
      require(arguments || !function->argument_count, "arguments is null");
      require(results || !function->result_count, "results is null");
      self.run({*function, extents, arguments, results}, getOptions());
    });
  });
}

attn_status attn_call(const attn_function *function, attn_context *context,
                      const int64_t *extents, const attn_buffer *arguments,
                      const attn_buffer *results) {
  return call(function, context, extents, arguments, results,
              [] { return std::nullopt; });
}

attn_status attn_call_with(const attn_function *function, attn_context *context,
                           const int64_t *extents, const attn_buffer *arguments,
                           const attn_buffer *results,
                           const attn_call_options *options) {
  return call(function, context, extents, arguments, results,
              [&] { return readStruct(ATTN_DEREF(options)); });
}

attn_status attn_call_workspace(const attn_function *function,
                                attn_context *context, const int64_t *extents,
                                const attn_buffer *arguments,
                                const attn_buffer *results, int64_t *bytes) {
  return guard([&] {
    checkAbiVersion(*ATTN_DEREF(function).program);
    ATTN_DEREF(bytes) =
        unwrap(context).measure({*function, extents, arguments, results});
  });
}
