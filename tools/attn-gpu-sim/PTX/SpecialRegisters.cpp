//===- SpecialRegisters.cpp - %tid and its relatives ----------------------===//

#include "PTX/SpecialRegisters.h"

namespace attn::sim {

using Special = Kernel::SpecialRegister;
using Position = const ThreadPosition &;

template <unsigned Axis>
static std::optional<Special> findComponent(std::string_view name) {
  if (name == "%tid")
    return Special{[](Position at) {
      return delinearize(at.thread, at.shape.block)[Axis];
    }};
  if (name == "%ntid")
    return Special{[](Position at) { return at.shape.block[Axis]; }};
  if (name == "%ctaid")
    return Special{[](Position at) { return at.blockIndex[Axis]; },
                   /*dependsOnBlock=*/true};
  if (name == "%nctaid")
    return Special{[](Position at) { return at.shape.grid[Axis]; }};
  return std::nullopt;
}

std::optional<Special> findSpecialRegister(std::string_view name) {
  std::string_view stem = name.substr(0, name.size() - 2);
  if (name.ends_with(".x"))
    return findComponent<0>(stem);
  if (name.ends_with(".y"))
    return findComponent<1>(stem);
  if (name.ends_with(".z"))
    return findComponent<2>(stem);
  if (name == "%laneid")
    return Special{[](Position at) { return at.thread % warpSize; }};
  if (name == "%warpid")
    return Special{[](Position at) { return at.thread / warpSize; }};
  if (name == "WARP_SZ")
    return Special{[](Position) { return warpSize; }};
  return std::nullopt;
}

} // namespace attn::sim
