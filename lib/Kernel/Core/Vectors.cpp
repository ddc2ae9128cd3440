//===- Vectors.cpp - Moving the lanes of vectors --------------------------===//

#include "Vectors.h"

#include "Memory.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

int64_t attn::countLanes(Expr vector) {
  return cast<VectorType>(vector.getType()).getNumElements();
}

Expr attn::numberLanes(ImplicitLocOpBuilder &builder, int64_t lanes) {
  return {builder, arith::ConstantOp::create(
                       builder, builder.getI32VectorAttr(llvm::to_vector(
                                    llvm::seq<int32_t>(lanes))))};
}

Expr attn::shuffleLanes(Expr first, Expr second, ArrayRef<int64_t> lanes) {
  return first.apply<vector::ShuffleOp>(Value(second), lanes);
}

Expr attn::reverseLanes(Expr vector) {
  return shuffleLanes(
      vector, vector,
      llvm::to_vector(llvm::reverse(llvm::seq(countLanes(vector)))));
}

Expr attn::resize(Expr vector, int64_t lanes) {
  return shuffleLanes(vector, vector.like(0),
                      llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
                        return std::min(lane, countLanes(vector));
                      }));
}

Expr attn::reinterpret(Expr vector, Type element) {
  int64_t bits = countLanes(vector) *
                 getElementTypeOrSelf(vector.getType()).getIntOrFloatBitWidth();
  ImplicitLocOpBuilder &builder = vector.getBuilder();
  return {builder,
          builder.createOrFold<LLVM::BitcastOp>(
              VectorType::get(bits / element.getIntOrFloatBitWidth(), element),
              Value(vector))};
}

/// Swaps the off-diagonal blocks of one size, with one shuffle for each vector.
static std::pair<Expr, Expr> swapBlocks(Expr upper, Expr lower, int64_t size) {
  int64_t lanes = countLanes(upper);
  SmallVector<int64_t> first, second;
  for (int64_t lane : llvm::seq(lanes)) {
    first.push_back(lane & size ? lanes + lane - size : lane);
    second.push_back(first.back() + size);
  }
  return {shuffleLanes(upper, lower, first),
          shuffleLanes(upper, lower, second)};
}

void attn::transpose(MutableArrayRef<Expr> square) {
  for (size_t size = square.size() / 2; size > 0; size /= 2)
    for (size_t row : llvm::seq(square.size()))
      if (!(row & size))
        std::tie(square[row], square[row + size]) =
            swapBlocks(square[row], square[row + size], size);
}

Expr attn::addEach(MutableArrayRef<Expr> square) {
  // Most steps stay within groups of 16 bytes, where moving lanes is cheapest.
  int64_t lanes = square.size(),
          group =
              16 / getByteWidth(getElementTypeOrSelf(square.front().getType()));
  SmallVector<int64_t> even, odd;
  for (int64_t lane : llvm::seq(lanes)) {
    int64_t twice = lane % group * 2;
    even.push_back(twice / group * lanes + lane / group * group +
                   twice % group);
    odd.push_back(even.back() + 1);
  }
  for (int64_t size = 1; size < lanes; size *= 2)
    for (int64_t row : llvm::seq(lanes / size / 2)) {
      Expr first = square[2 * row], second = square[2 * row + 1];
      auto [left, right] = size < group
                               ? std::pair(shuffleLanes(first, second, even),
                                           shuffleLanes(first, second, odd))
                               : swapBlocks(first, second, size);
      square[row] = left + right;
    }
  return square.front();
}

Expr attn::foldLanes(Expr vector, function_ref<Expr(Expr, Expr)> combine) {
  for (int64_t half = countLanes(vector) / 2; half > 0; half /= 2)
    vector = combine(resize(vector, half),
                     shuffleLanes(vector, vector,
                                  llvm::to_vector(llvm::seq(half, 2 * half))));
  return vector.getLane(0);
}

Expr attn::roundTo(Expr values, Type element) {
  if (!element.isBF16())
    return values.to(element);
  ImplicitLocOpBuilder &builder = values.getBuilder();
  constexpr int64_t kQuietNaN = 0x7fc00000;
  Expr bits = values.bitcast(builder.getI32Type());
  Expr toNearestEven = bits + 0x7fff + ((bits >> 16) & 1);
  Expr rounded = select(equal(values, values), toNearestEven, bits | kQuietNaN);
  return (rounded >> 16).to(builder.getI16Type()).bitcast(element);
}

void attn::branchOnOrder(Expr offsets, const Carried &carried,
                         function_ref<void(Expr, bool)> onRun,
                         function_ref<void()> otherwise) {
  int64_t count = countLanes(offsets);
  Expr first = offsets.getLane(0),
       lanes = numberLanes(offsets.getBuilder(), count).to(first.getType());
  branch(
      areAllEqual(offsets, first + lanes), carried, [&] { onRun(first, true); },
      [&] {
        branch(
            areAllEqual(offsets, first - lanes), carried,
            [&] { onRun(first - (count - 1), false); }, otherwise);
      });
}
