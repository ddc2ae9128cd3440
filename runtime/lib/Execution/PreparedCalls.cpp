//===- PreparedCalls.cpp - Dry runs that a context remembers --------------===//

#include "Execution/PreparedCalls.h"
#include "Execution/Program.h"
#include "Support/Hash.h"

#include <algorithm>

namespace attn::runtime {

size_t PreparedCalls::HashKey::operator()(const Key &key) const {
  Hash hash;
  for (int64_t word : key)
    hash.add(word);
  return hash.get();
}

bool PreparedCalls::makeKey(const Call &call) {
  const attn_function &function = call.function;
  int64_t extentCount = getExtentCount(function);
  // A dry run refuses a call without its extents.
  if (!function.program->code_hash || (extentCount && !call.extents))
    return false;
  key = {int64_t(toAddress(&function)), function.program->code_hash,
         call.arguments != nullptr, call.results != nullptr};
  key.insert(key.end(), call.extents, call.extents + extentCount);
  std::ranges::copy(getDocumentOffsets(function, call.extents),
                    std::back_inserter(key));

  for (int64_t tensor = 0; tensor < getTensorCount(function); ++tensor) {
    int64_t result = tensor - function.argument_count;
    const attn_buffer *buffers = result < 0 ? call.arguments : call.results;
    if (!buffers)
      continue;
    const attn_buffer &buffer = buffers[result < 0 ? tensor : result];
    int64_t shared = getSharedArgument(function, tensor);
    bool isInPlace = shared >= 0 && call.arguments &&
                     call.arguments[shared].data == buffer.data;
    key.insert(key.end(), {buffer.data ? int64_t(toAddress(buffer.data) %
                                                 allocationAlignment)
                                       : -1,
                           isInPlace, buffer.strides != nullptr});
    if (buffer.strides)
      key.insert(key.end(), buffer.strides,
                 buffer.strides + function.tensors[tensor].dim_count);
  }
  return true;
}

} // namespace attn::runtime
