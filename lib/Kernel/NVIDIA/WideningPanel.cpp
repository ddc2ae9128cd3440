//===- WideningPanel.cpp - Eight-bit rows, widened in place ---------------===//

#include "WideningPanel.h"

#include "Fragments.h"
#include "Kernel/Core/E4M3.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::nvidia;

constexpr int64_t kWordBytes = 4, kWords = kChunkBytes / kWordBytes;

Pointer WideningPanel::locateScale(Expr row) const {
  int64_t threadsPerRow = stripSize / kChunkBytes;
  return *scales +
         (row * threadsPerRow + threads.getPlace().index % threadsPerRow);
}

void WideningPanel::fetch(Matrix source, std::optional<Expr> rowCount,
                          const std::optional<RowChoice> &cleared) {
  ImplicitLocOpBuilder &builder = threads.builder;
  holdsE4M3 = source.holdsE4M3;
  if (!llvm::is_contained(context.arriving, this))
    context.arriving.push_back(this);
  if (!source.locateScale)
    return SharedPanel::fetch(source, rowCount, cleared);
  if (!scales)
    scales = context.allocate(rows * stripSize / kChunkBytes * kWordBytes)
                 .as(builder.getF32Type());
  startCopies(source, rowCount, cleared, [&](Expr row, Expr isRead) {
    NVVM::CpAsyncOp::create(
        builder, locateScale(row).address, source.locateScale(row).address,
        kWordBytes, NVVM::LoadCacheModifierKind::CA,
        rowCount || cleared
            ? Value(select(isRead, row.like(kWordBytes), row.like(0)))
            : Value());
  });
}

double WideningPanel::getLostFactor() const {
  return holdsE4M3 && !context.convertsE4M3 ? kHalfToE4M3 : 1;
}

std::array<Expr, 4> WideningPanel::widenWord(Expr word) const {
  ImplicitLocOpBuilder &builder = threads.builder;
  Type f16 = builder.getF16Type(), f32 = builder.getF32Type();
  std::array<Expr, 4> values;
  if (!holdsE4M3) {
    // A conversion runs at a quarter of the rate. So each byte, made unsigned,
    // becomes the last one of 2^23.
    constexpr int64_t kWhole = 0x4b000000, kKeepUpperBytes = 0x7650;
    Expr shifted = word ^ static_cast<int32_t>(0x80808080);
    for (auto [index, value] : llvm::enumerate(values))
      value = callIntrinsic("llvm.nvvm.prmt", word.getType(),
                            {shifted, word.like(kWhole),
                             word.like(kKeepUpperBytes + index)})
                  .bitcast(f32) -
              (0x1p23 + 128);
  } else if (context.convertsE4M3) {
    for (int64_t half : {0, 1}) {
      Expr pair =
          callIntrinsic("llvm.nvvm.e4m3x2.to.f16x2.rn", VectorType::get(2, f16),
                        (word >> 16 * half).to(builder.getI16Type()));
      for (int64_t lane : {0, 1})
        values[2 * half + lane] = pair.getLane(lane).to(f32);
    }
  } else {
    for (int64_t odd : {0, 1}) {
      Expr halves = toHalves(word << 8 * (1 - odd));
      for (int64_t half : {0, 1})
        values[2 * half + odd] = widenHalf(halves, half, f16);
    }
  }
  return values;
}

void WideningPanel::widen() const {
  ImplicitLocOpBuilder &builder = threads.builder;
  Expr factor;
  forEachChunk(/*matrix=*/nullptr, kChunkBytes, [&](Chunk chunk) {
    if (chunk.startsRow)
      factor = (scales ? locateScale(chunk.row).load()
                       : Expr::real(builder, builder.getF32Type(), 1)) *
               getLostFactor();
    Expr words = chunk.locate(0)
                     .as(builder.getI32Type())
                     .loadVector(kWords, kChunkBytes);
    SmallVector<Expr> values;
    for (int64_t index : llvm::seq(kWords))
      for (Expr value : widenWord(words.getLane(index)))
        values.push_back(value * factor);
    for (int64_t step : llvm::seq(kChunkBytes / chunkSize))
      chunk.locate(step).store(
          packVector(ArrayRef(values).slice(step * chunkSize, chunkSize))
              .to(getElement()),
          kChunkBytes);
  });
}
