//===- Workspace.cpp - Placing temporaries in one allocation --------------===//

#include "Execution/Workspace.h"
#include "Device/Device.h"
#include "Support/Error.h"

#include <algorithm>

namespace attn::runtime {

Address Workspace::allocate(int64_t bytes) {
  if (bytes == 0)
    return 0;
  int64_t offset = 0;
  for (auto [begin, end] : used) {
    if (begin - offset >= bytes)
      break;
    offset = roundUp(end, allocationAlignment);
  }
  require(bytes > 0 && bytes <= capacity - offset, "a temporary of ", bytes,
          " bytes takes the workspace beyond its limit of ", capacity);
  used[offset] = offset + bytes;
  highWater = std::max(highWater, offset + bytes);
  return base + offset;
}

void Workspace::free(Address address) {
  if (address)
    requireOfLibrary(used.erase(int64_t(address - base)),
                     "it frees memory that is not allocated");
}

bool Workspace::holds(Address piece, Address address) const {
  auto range = used.find(int64_t(piece - base));
  return range != used.end() && piece <= address &&
         address < base + range->second;
}

View allocateLike(const View &model, Workspace &workspace) {
  Address data =
      workspace.allocate(getDenseBytes(getSizes(model), model.element_bytes));
  return makeDenseView(data, getSizes(model), model.element_bytes);
}

} // namespace attn::runtime
