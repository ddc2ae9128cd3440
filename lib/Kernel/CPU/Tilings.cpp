//===- Tilings.cpp - Tile sizes for each kind of CPU ----------------------===//

#include "Tilings.h"

#include "attn/Dialect/Attn/IR/Attn.h"
#include "attn/abi.h"
#include "llvm/TargetParser/Triple.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::cpu;

namespace {
/// The block of sums leaves registers for one column of the left operand's
/// strip and for elements of the right operand.
struct Registers {
  int64_t vectorBytes, slots, columns, columnsOfOneSlot;
};
} // namespace

static Registers getRegisters(const Target &target) {
  if (llvm::Triple(target.getTriple()).isAArch64())
    return {16, 4, 5, 16};
  switch (target.level) {
  case ATTN_RT_CPU_AVX512:
  case ATTN_RT_CPU_AVX512_BF16:
    return {64, 4, 6, 16};
  case ATTN_RT_CPU_AVX2:
    return {32, 2, 6, 8};
  default:
    return {16, 2, 4, 8};
  }
}

CpuTiling cpu::chooseTiling(const Target &target, const KernelShape &shape) {
  Registers registers = getRegisters(target);
  int64_t lanes =
      registers.vectorBytes / getByteWidth(getScoreType(shape.element));
  // Larger tiles lose along a mask's edge. They only gain where a block of sums
  // is small, since it is loaded and stored for each tile.
  int64_t rows = 128, columns = 64;
  if (registers.slots == 2 && shape.hasLongRuns &&
      (shape.kind == KernelKind::Forward || shape.kind == KernelKind::Chunk))
    columns = 128;
  if (shape.kind == KernelKind::RowPass)
    rows = lanes * registers.slots;
  if (shape.unitRows != 0)
    rows = std::clamp<int64_t>(llvm::PowerOf2Ceil(shape.unitRows),
                               std::max<int64_t>(lanes, 8), rows);
  int64_t slots = rows / lanes, perStrip = std::min(slots, registers.slots);
  // A short strip needs more columns to hide the latency of its sums.
  int64_t perBlock =
      perStrip == 1 ? registers.columnsOfOneSlot
                    : std::min<int64_t>(
                          registers.slots * registers.columns / perStrip, 8);
  return {{lanes, slots, perStrip, perBlock, registers.columnsOfOneSlot},
          columns};
}
