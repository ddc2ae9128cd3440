//===- View.cpp - Strided views of device memory --------------------------===//

#include "Layout/View.h"
#include "Support/Error.h"

#include <algorithm>

namespace attn::runtime {

int64_t getDenseBytes(std::span<const int64_t> sizes, int64_t elementBytes) {
  int64_t bytes = elementBytes;
  for (int64_t size : sizes) {
    require(size >= 0, "a tensor has the negative extent ", size);
    if (size > maxBytes / bytes)
      throw Error(ATTN_INVALID_ARGUMENT, "a tensor of shape ",
                  formatShape(sizes), " is beyond the limit of ", maxBytes,
                  " bytes");
    bytes *= std::max<int64_t>(size, 1);
  }
  return std::ranges::count(sizes, 0) ? 0 : bytes;
}

View makeDenseView(Address data, std::span<const int64_t> sizes,
                   int64_t elementBytes) {
  View view{toPointer(data), elementBytes, int64_t(sizes.size()), {}, {}};
  int64_t stride = 1;
  for (int64_t dim = view.dim_count - 1; dim >= 0; --dim) {
    view.sizes[dim] = sizes[dim];
    view.strides[dim] = stride;
    stride *= sizes[dim];
  }
  return view;
}

bool isEmpty(const View &view) {
  return std::ranges::count(getSizes(view), 0) != 0;
}

bool isDense(const View &view) {
  View dense = makeDenseView(0, getSizes(view), view.element_bytes);
  for (int64_t dim = 0; dim < view.dim_count; ++dim)
    if (view.sizes[dim] > 1 && view.strides[dim] != dense.strides[dim])
      return false;
  return true;
}

std::string formatShape(std::span<const int64_t> sizes) {
  std::string text;
  for (int64_t size : sizes)
    text += (text.empty() ? "" : ", ") +
            (size == ATTN_DYNAMIC ? "?" : std::to_string(size));
  return "[" + text + "]";
}

} // namespace attn::runtime
