//===- Operands.cpp - Q, K and V among transposes and repeats -------------===//

#include "Operands.h"

#include "Scores.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

/// Runs over the query heads of a group.
constexpr int64_t kMember = kFeature + 1;

/// The constant by which an op multiplies its one input, if it does no more.
static std::optional<double> getFactor(linalg::LinalgOp op) {
  if (op.getNumDpsInputs() != 1 || op->getNumResults() != 1 ||
      !op.isAllParallelLoops())
    return std::nullopt;
  Value input = op.getBlock()->getArgument(0),
        result = op.getBlock()->getTerminator()->getOperand(0);
  if (result == input)
    return 1;
  auto product = result.getDefiningOp<arith::MulFOp>();
  return product && product.getLhs() == input ? getNumber(product.getRhs())
                                              : std::nullopt;
}

/// The same element before its heads were collapsed from groups and members.
static std::optional<Indexed> splitHeads(const Indexed &element) {
  auto collapse = element.tensor.getDefiningOp<tensor::CollapseShapeOp>();
  if (!collapse || llvm::is_contained(element.loops, kMember))
    return std::nullopt;
  Indexed source{collapse.getSrc(), {}};
  for (auto [group, along] :
       llvm::zip_equal(collapse.getReassociationIndices(), element.loops)) {
    size_t longDims = 0;
    for (int64_t dim : group) {
      bool isLong = collapse.getSrcType().getDimSize(dim) != 1;
      source.loops.push_back(!isLong      ? Indexed::kFirst
                             : longDims++ ? kMember
                                          : along);
    }
    if (longDims > (along == kPairHead ? 2 : 1))
      return std::nullopt;
  }
  return source;
}

StoredOperand::StoredOperand(Indexed given, bool repeats) : element(given) {
  double product = 1;
  while (true) {
    auto op = given.tensor.getDefiningOp<linalg::LinalgOp>();
    std::optional<double> step = op ? getFactor(op) : std::nullopt;
    std::optional<Indexed> source = skipUnitReshape(given);
    if (auto loops = getLoops(given, Indexed::kFirst);
        loops && step && isa<TensorType>(op->getOperandTypes()[0]))
      source = getOperandElement(op, op.getDpsInputOperand(0), *loops);
    if (!source && repeats)
      source = splitHeads(given);
    if (!source || (!repeats && llvm::is_contained(given.loops, kPairHead) &&
                    !llvm::is_contained(source->loops, kPairHead)))
      return;
    given = *source;
    product *= step.value_or(1);
    if (!llvm::is_contained(given.loops, kMember)) {
      element = given;
      factor = product;
    }
  }
}

int64_t StoredOperand::countHeads() const {
  const int64_t *heads = llvm::find(element.loops, kPairHead);
  return heads == element.loops.end()
             ? 1
             : cast<ShapedType>(element.tensor.getType())
                   .getDimSize(heads - element.loops.begin());
}

Value attn::arrange(ImplicitLocOpBuilder &builder, const Indexed &element,
                    ArrayRef<int64_t> order, ArrayRef<OpFoldResult> sizes) {
  Value empty = tensor::EmptyOp::create(builder, sizes,
                                        getElementTypeOrSelf(element.tensor));
  ArrayRef<int64_t> shape =
      cast<ShapedType>(element.tensor.getType()).getShape();
  Indexed source = element;
  for (auto [dim, along] : llvm::enumerate(source.loops)) {
    if (along != Indexed::kFirst)
      along = llvm::find(order, along) - order.begin();
    // A dimension of 1 may as well stay where it is.
    else if (shape.size() == order.size() && shape[dim] == 1 &&
             isOneInteger(sizes[dim]))
      along = dim;
  }
  auto loops = llvm::to_vector<5>(llvm::seq<int64_t>(order.size()));
  if (source.loops == loops)
    return element.tensor;
  return createGeneric(builder, source, {empty, loops},
                       [](ArrayRef<Expr> x) { return x[0]; });
}
