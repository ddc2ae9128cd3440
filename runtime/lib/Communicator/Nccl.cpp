//===- Nccl.cpp - NCCL, loaded on demand ----------------------------------===//

#include "Communicator/Nccl.h"

namespace attn::runtime {

/// Earlier ones keep a pointer to the thread that made a non-blocking call,
/// even after it has been polled to its end. They crash once that thread is
/// gone or uses another communicator.
static constexpr int requiredVersion = NCCL_VERSION(2, 26, 0);

static std::string formatVersion(int code) {
  int major = code < 10000 ? 1000 : 10000; // The encoding changed after 2.8.
  return concat(code / major, ".", code % major / 100, ".", code % 100);
}

const Nccl &Nccl::get() {
  static const Nccl nccl;
  return nccl;
}

int Nccl::getSupportedVersion() const {
  int found = 0;
  if (ncclResult_t result = ncclGetVersion(&found); result != ncclSuccess)
    throw Error(ATTN_UNAVAILABLE, "ncclGetVersion failed with ", result);
  if (found < requiredVersion)
    throw Error(ATTN_UNAVAILABLE, "found NCCL ", formatVersion(found), ", but ",
                formatVersion(requiredVersion), " or later is required");
  return found;
}

void Nccl::check(ncclResult_t result, const char *function) {
  if (result == ncclSuccess || result == ncclInProgress)
    return;
  const char *detail = get().ncclGetLastError(nullptr);
  throw Error(ATTN_COMMUNICATION_ERROR, function,
              " failed: ", get().ncclGetErrorString(result),
              detail && *detail ? concat(" (", detail, ")") : "");
}

} // namespace attn::runtime
