//===- Fault.h - What a simulated program did wrong -------------*- C++ -*-===//

#ifndef ATTN_SIM_SUPPORT_FAULT_H
#define ATTN_SIM_SUPPORT_FAULT_H

#include <cuda.h>

#include <cstdint>
#include <optional>
#include <sstream>
#include <string>

namespace attn::sim {

template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

inline std::string toHex(uint64_t value) {
  return concat("0x", std::hex, value);
}

/// Thrown where a mistake is found. Each layer on the way to the API boundary
/// adds what it knows about the place.
struct Fault {
  CUresult status;
  std::string message;
  /// The lane to blame, if a kernel is running and it is not the whole warp.
  std::optional<unsigned> lane = std::nullopt;
};

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(CUresult status,
                                                 Parts... parts) {
  throw Fault{status, concat(parts...)};
}

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void
failInLane(unsigned lane, CUresult status, Parts... parts) {
  throw Fault{status, concat(parts...), lane};
}

template <typename... Parts>
[[noreturn]] void failAtLine(unsigned line, Parts... parts) {
  fail(CUDA_ERROR_INVALID_PTX, "PTX line ", line, ": ", parts...);
}

} // namespace attn::sim

#endif // ATTN_SIM_SUPPORT_FAULT_H
