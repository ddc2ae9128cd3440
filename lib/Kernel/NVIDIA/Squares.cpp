//===- Squares.cpp - The operands of mma.sync -----------------------------===//

#include "Squares.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::nvidia;

static SmallVector<Value, 4> unpack(ImplicitLocOpBuilder &builder, Value four) {
  return llvm::map_to_vector<4>(llvm::seq<int64_t>(4), [&](int64_t index) {
    return Value(LLVM::ExtractValueOp::create(builder, four, index));
  });
}

static Type getFourOf(Type type) {
  return LLVM::LLVMStructType::getLiteral(type.getContext(),
                                          SmallVector<Type>(4, type));
}

Squares nvidia::loadSquares(const SharedPanel &panel, Expr lane, Corner corner,
                            bool transpose, bool rowsFirst) {
  // Lane 8 j + r points at row r of square j.
  Expr second = lane & kSquare, third = lane / (2 * kSquare) * kSquare;
  int64_t halves = getByteWidth(panel.getElement()) / 2;
  Pointer rows =
      panel.at(corner.warpRow + lane % kSquare + (rowsFirst ? second : third),
               corner.warpColumn + (rowsFirst ? third : second) / halves,
               corner.row, corner.column);
  ImplicitLocOpBuilder &builder = lane.getBuilder();
  Value loaded = NVVM::LdMatrixOp::create(
      builder, getFourOf(builder.getI32Type()), rows.address, /*num=*/4,
      transpose ? NVVM::MMALayout::col : NVVM::MMALayout::row,
      NVVM::LdStMatrixShapeAttr::get(builder.getContext(), kSquare, kSquare),
      NVVM::LdStMatrixEltType::B16);
  return unpack(builder, loaded);
}

void nvidia::multiplyAddSquares(MutableArrayRef<Expr> sum, ArrayRef<Value> left,
                                ArrayRef<Value> right, Type element) {
  ImplicitLocOpBuilder &builder = sum.front().getBuilder();
  auto type = element.isF32()   ? NVVM::MMATypes::tf32
              : element.isF16() ? NVVM::MMATypes::f16
                                : NVVM::MMATypes::bf16;
  int64_t depth = 2 * kChunkBytes / getByteWidth(element);
  Value result = NVVM::MmaOp::create(
      builder, getFourOf(builder.getF32Type()), left, right,
      SmallVector<Value>(sum.begin(), sum.end()),
      ArrayRef<int64_t>{2 * kSquare, kSquare, depth}, /*b1Op=*/std::nullopt,
      /*intOverflow=*/std::nullopt, std::array{type, type},
      std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  for (auto [variable, value] : llvm::zip_equal(sum, unpack(builder, result)))
    variable = {builder, value};
}
