//===- Multiplier.cpp - The instruction behind a product ------------------===//

#include "Multiplier.h"

#include "Kernel/Core/Vectors.h"
#include "attn/Dialect/Attn/IR/Attn.h"
#include "attn/abi.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::cpu;

Multiplier::Multiplier(const Target &target, const KernelShape &shape)
    : pairsTerms(target.level == ATTN_RT_CPU_AVX512_BF16 &&
                 shape.element.isBF16() && shape.hasProducts() &&
                 !shape.widensKeys && shape.headSize % 2 == 0 &&
                 shape.valueSize % 2 == 0),
      word(pairsTerms ? IntegerType::get(shape.element.getContext(), 32)
                      : Type(getScoreType(shape.element))) {}

Expr Multiplier::loadWords(Pointer row, int64_t count) const {
  return pairsTerms ? reinterpret(row.loadVector(2 * count), word)
                    : row.loadVector(count).to(word);
}

static Expr callBF16(StringRef name, Type result, ArrayRef<Expr> operands) {
  return callIntrinsic("llvm.x86.avx512bf16." + name + ".512", result,
                       operands);
}

Expr Multiplier::pair(Expr first, Expr second) const {
  ImplicitLocOpBuilder &builder = first.getBuilder();
  int64_t lanes = countLanes(first);
  if (getElementTypeOrSelf(first.getType()).isF32())
    first = second = callBF16("cvtne2ps2bf16",
                              VectorType::get(2 * lanes, builder.getBF16Type()),
                              {second, first});
  SmallVector<int64_t> order;
  for (int64_t lane : llvm::seq(lanes))
    order.append({lane, lanes + lane});
  Type half = builder.getI16Type();
  return reinterpret(
      shuffleLanes(first.bitcast(half), second.bitcast(half), order), word);
}

Expr Multiplier::pairNeighbours(Expr scores) const {
  Type halves =
      VectorType::get(countLanes(scores), scores.getBuilder().getBF16Type());
  return reinterpret(callBF16("cvtneps2bf16", halves, scores), word);
}

Expr Multiplier::multiplyAdd(Expr left, Expr right, Expr sum) const {
  if (!pairsTerms)
    return attn::multiplyAdd(left, right, sum);
  Type half = sum.getBuilder().getBF16Type();
  return callBF16("dpbf16ps", sum.getType(),
                  {sum, reinterpret(left, half),
                   reinterpret(broadcastLike(right, left), half)});
}
