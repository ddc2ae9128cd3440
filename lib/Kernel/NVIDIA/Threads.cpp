//===- Threads.cpp - A GPU thread and its neighbours ----------------------===//

#include "Threads.h"

#include "InlinePtx.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::nvidia;

Expr nvidia::readAfresh(ImplicitLocOpBuilder &builder,
                        StringRef specialRegister) {
  Expr value;
  InlinePtx ptx(builder);
  ptx.write(value, builder.getI32Type());
  ptx.emit("mov.u32 $0, " + specialRegister + ";");
  return value;
}

Expr nvidia::packVector(ArrayRef<Expr> scalars) {
  ImplicitLocOpBuilder &builder = scalars.front().getBuilder();
  return {builder,
          vector::FromElementsOp::create(
              builder,
              VectorType::get(scalars.size(), scalars.front().getType()),
              llvm::to_vector_of<Value>(scalars))};
}

void nvidia::synchronizeWarp(ImplicitLocOpBuilder &builder) {
  NVVM::SyncWarpOp::create(builder,
                           Expr::constant(builder, builder.getI32Type(), -1));
}

Threads::Place Threads::getPlace(Lifetime lifetime) const {
  Expr index =
      lifetime == Lifetime::Brief
          ? readAfresh(builder, "%tid.x")
          : Expr(builder,
                 NVVM::ThreadIdXOp::create(builder, builder.getI32Type()));
  // For a whole block, this only tells LLVM the range.
  index = index % static_cast<int64_t>(llvm::PowerOf2Ceil(getCount()));
  return {index, index / kWarpSize, index % kWarpSize};
}

void Threads::synchronize() const {
  if (warpCount == 1)
    return synchronizeWarp(builder);
  NVVM::Barrier0Op::create(builder);
}

static Expr shuffle(NVVM::ShflKind kind, Expr value, Expr selector) {
  ImplicitLocOpBuilder &builder = value.getBuilder();
  if (value.getType().getIntOrFloatBitWidth() == 64) {
    Type word = builder.getI32Type(), wide = builder.getI64Type();
    Expr bits = value.bitcast(wide);
    Expr low = shuffle(kind, bits.to(word), selector).toUnsigned(wide);
    Expr high = shuffle(kind, (bits >> 32).to(word), selector).to(wide);
    return (high << 32 | low).bitcast(value.getType());
  }
  Value allLanes = selector.like(-1),
        highestLane = selector.like(kWarpSize - 1);
  return {builder,
          NVVM::ShflOp::create(builder, value.getType(), allLanes, value,
                               selector, highestLane, kind, UnitAttr())};
}

Expr Threads::shuffleXor(Expr value, int64_t laneMask) const {
  return shuffle(NVVM::ShflKind::bfly, value,
                 Expr::constant(builder, builder.getI32Type(), laneMask));
}

Expr Threads::readLane(Expr value, Expr source) const {
  return shuffle(NVVM::ShflKind::idx, value, source);
}
