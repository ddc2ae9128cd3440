//===- Support.h - Errors and handles in attn-run ---------------*- C++ -*-===//

#ifndef ATTN_RUN_SUPPORT_H
#define ATTN_RUN_SUPPORT_H

#include "Layout/View.h"
#include "Support/Error.h"
#include "Support/Hash.h"

#include <memory>
#include <vector>

namespace attn::run {

using namespace runtime;

/// Turns a failure of the C API back into an exception.
inline void check(attn_status status) {
  if (status != ATTN_OK)
    throw Error(status, attn_last_error());
}

/// Returns what a query writes to its last parameter.
template <typename Info, typename Query, typename... Arguments>
Info ask(Query query, Arguments... arguments) {
  Info info = {};
  info.struct_size = sizeof(info);
  check(query(arguments..., &info));
  return info;
}

inline std::string nameChecksum(std::string_view bytes) {
  Hash hash;
  hash.add(bytes);
  return concat("the checksum ", std::hex, hash.get());
}

using Library = std::shared_ptr<attn_library>;

/// A whole argument or result in host memory.
struct Tensor {
  View getView() const;

  attn_element_type type;
  int64_t elementBytes;
  std::vector<int64_t> shape;
  bool isColumnMajor = false;
  std::vector<std::byte> data = {};
};

inline View Tensor::getView() const {
  View view = makeDenseView(toAddress(data.data()), shape, elementBytes);
  for (size_t dim = 0; isColumnMajor && dim < shape.size(); ++dim)
    view.strides[dim] = dim ? view.strides[dim - 1] * shape[dim - 1] : 1;
  return view;
}

} // namespace attn::run

#endif // ATTN_RUN_SUPPORT_H
