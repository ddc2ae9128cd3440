//===- Error.h - Failures inside the runtime --------------------*- C++ -*-===//
//
// Failures are exceptions. The API's entry points turn them into statuses.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_RUNTIME_SUPPORT_ERROR_H
#define ATTN_RUNTIME_SUPPORT_ERROR_H

#include "attn/runtime.h"

#include <exception>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>

namespace attn::runtime {

template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream stream;
  // The host program's locale might group the digits of numbers.
  stream.imbue(std::locale::classic());
  (stream << ... << parts);
  return stream.str();
}

class Error : public std::runtime_error {
public:
  template <typename... Parts>
  explicit Error(attn_status status, const Parts &...parts)
      : std::runtime_error(concat(parts...)), status(status) {}

  /// Converts the exception that is being handled.
  static Error current() {
    try {
      throw;
    } catch (const Error &error) {
      return error;
    } catch (const std::bad_alloc &) {
      return Error(ATTN_OUT_OF_MEMORY, "out of host memory");
    } catch (const std::exception &error) {
      return Error(ATTN_INTERNAL_ERROR, error.what());
    } catch (...) {
      return Error(ATTN_INTERNAL_ERROR, "unknown exception");
    }
  }

  attn_status status;
};

/// Refuses the caller's input unless `condition` holds.
template <typename... Parts>
void require(bool condition, const Parts &...parts) {
  if (!condition)
    throw Error(ATTN_INVALID_ARGUMENT, parts...);
}

/// Checks a promise of attn/abi.h, which only a faulty library can break.
template <typename... Parts>
void requireOfLibrary(bool condition, const Parts &...parts) {
  if (!condition)
    throw Error(ATTN_INTERNAL_ERROR,
                "the compiled library is faulty: ", parts...);
}

/// Runs `action`, and names `subject` in front of its errors.
template <typename Subject, typename Action>
auto blame(const Subject &subject, Action action) {
  try {
    return action();
  } catch (...) {
    Error error = Error::current();
    throw Error(error.status, subject, ": ", error.what());
  }
}

/// The first failure of a destructor, which the enclosing API call reports.
inline thread_local std::exception_ptr deferredError;

template <typename Action>
void deferErrors(Action action) noexcept {
  try {
    action();
  } catch (...) {
    if (!deferredError)
      deferredError = std::current_exception();
  }
}

} // namespace attn::runtime

#endif // ATTN_RUNTIME_SUPPORT_ERROR_H
