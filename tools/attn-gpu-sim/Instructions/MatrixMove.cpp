//===- MatrixMove.cpp - ldmatrix and stmatrix -----------------------------===//
//
// Lane 8j + r points at row r of matrix j. A register holds two elements in
// each lane, so read across the warp it is its 8x8 matrix in row-major order.
//
//===----------------------------------------------------------------------===//

#include "Instructions/Families.h"
#include "Instructions/Matrix.h"

#include <cstring>

namespace attn::sim {

static constexpr unsigned rowBytes = matrixSide * sizeof(uint16_t);

namespace {
struct MatrixMove {
  void operator()(Warp &warp, LaneMask lanes) const {
    if (!warp.convergeFully(lanes))
      return;
    LaneMask rowLanes = allLanes >> (warpSize - matrixSide * registers.size());
    MemoryAccess access(warp, address, rowLanes, rowBytes);
    access.setCollective();
    unsigned lane = 0;
    for (Slot slot : registers) {
      Matrix &held = *warp.getLanes<Matrix>(slot);
      if (isLoad) {
        for (auto &row : held)
          std::memcpy(&row, access.read(lane++), rowBytes);
        if (isTransposed)
          held = transpose(held);
      } else {
        for (const auto &row : isTransposed ? transpose(held) : held)
          access.write(lane++, reinterpret_cast<const std::byte *>(&row));
      }
    }
  }

  bool isLoad, isTransposed;
  Address address;
  std::vector<Slot> registers;
};
} // namespace

bool decodeMatrixMove(Decoder &decoder) {
  if (!decoder.isAnyOf({"ldmatrix", "stmatrix"}))
    return false;
  bool isLoad = decoder.getName() == "ldmatrix";
  decoder.requireTarget(isLoad ? 75 : 90);
  decoder.require({"sync", "aligned", "m8n8", "b16"});
  std::string_view number = decoder.takeAny({"x1", "x2", "x4"});
  Space space = decoder.takeSpace();
  if (number.empty() || (space != Space::Shared && space != Space::Generic))
    decoder.refuse();
  unsigned count = number[1] - '0';
  decoder.emit(MatrixMove{isLoad, decoder.take("trans"),
                          decoder.bindAddress(isLoad ? 1 : 0, space),
                          isLoad ? decoder.bindResults(0, types::b32, count)
                                 : decoder.bindSources(1, types::b32, count)});
  return true;
}

} // namespace attn::sim
