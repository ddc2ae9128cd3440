//===- PendingSums.cpp - Sums across ranks that can wait ------------------===//

#include "PendingSums.h"

#include "OpPartitioner.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

/// The values of a body that depend on its inputs, if they all do so linearly.
static std::optional<DenseSet<Value>> findTerms(linalg::LinalgOp op) {
  using namespace arith;
  DenseSet<Value> terms(llvm::from_range, op.getRegionInputArgs());
  for (Operation &inner : *op.getBlock()) {
    unsigned count = llvm::count_if(inner.getOperands(), [&](Value value) {
      return terms.contains(value);
    });
    bool isLinear =
        isa<AddFOp, SubFOp, NegFOp, ExtFOp, TruncFOp, linalg::YieldOp>(inner)
            ? count == inner.getNumOperands()
            : count == 1 &&
                  (isa<MulFOp>(inner) ||
                   (isa<DivFOp>(inner) && terms.contains(inner.getOperand(0))));
    if (isLinear)
      terms.insert_range(inner.getResults());
    else if (count != 0 || isa<linalg::YieldOp>(inner) || inner.getNumRegions())
      return std::nullopt;
  }
  return terms;
}

/// The tensors in which `op` is linear, if they are all that it reads.
static ValueRange getLinearInputs(Operation *op) {
  if (isa<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(op))
    return op->getOperands().take_front();
  if (isa<arith::AddFOp, arith::SubFOp, tensor::ConcatOp>(op))
    return op->getOperands();
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  // A broadcast would make more to sum.
  if (!structured || op->getNumResults() != 1 ||
      getTensorOperands(op).size() != op->getNumOperands() ||
      !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<TensorType>) ||
      !llvm::all_of(structured.getIndexingMapsArray(),
                    std::mem_fn(&AffineMap::isPermutation)) ||
      structured.isInitTensor(structured.getDpsInitOperand(0)) ||
      !findTerms(structured))
    return {};
  return op->getOperands().drop_back();
}

static bool mayBeTerms(Value tensor, int depth) {
  Operation *op = tensor.getDefiningOp();
  if (!op || !tensor.hasOneUse())
    return false;
  if (auto structured = dyn_cast<linalg::LinalgOp>(op);
      structured && isSum(structured))
    return true;
  ValueRange inputs = getLinearInputs(op);
  // Beyond the depth, `settleSums` finds out.
  return !inputs.empty() &&
         (depth == 0 || llvm::all_of(inputs, [&](Value input) {
            return mayBeTerms(input, depth - 1);
          }));
}

bool attn::mayStayPending(Value tensor) {
  constexpr int kDepth = 4;
  if (!tensor.hasOneUse())
    return false;
  Operation *user = *tensor.user_begin();
  ValueRange inputs = getLinearInputs(user);
  return user->getBlock() == tensor.getParentBlock() &&
         llvm::is_contained(inputs, tensor) &&
         llvm::all_of(inputs, [&](Value input) {
           return input == tensor || mayBeTerms(input, kDepth);
         });
}

SmallVector<StringAttr> attn::settleSums(LocalBuilder &builder,
                                         const Mesh &mesh, Operation *op,
                                         MutableArrayRef<Shard> operands) {
  if (llvm::all_of(operands, [](const Shard &shard) {
        return shard.pendingAxes.empty();
      }))
    return {};
  ValueRange inputs = getLinearInputs(op);
  auto axes = llvm::to_vector_of<StringAttr>(operands.front().pendingAxes);
  if (llvm::all_of(operands.take_front(inputs.size()), [&](const Shard &shard) {
        return std::ranges::is_permutation(shard.pendingAxes, axes);
      }))
    return axes;
  for (auto [input, shard] : llvm::zip(inputs, operands))
    if (!shard.pendingAxes.empty())
      shard = builder.sum(
          shard, llvm::to_vector_of<StringAttr>(shard.pendingAxes),
          {/*value=*/nullptr, cast<RankedTensorType>(input.getType()),
           shard.extents, getStoredPlacements(mesh, readSplits(input))});
  return {};
}

void attn::widenBody(ImplicitLocOpBuilder &builder, linalg::GenericOp op) {
  OpBuilder::InsertionGuard guard(builder);
  Type wide = getElementTypeOrSelf(op.getOutputs().front());
  Block &body = *op.getBlock();
  DenseSet<Value> widened;
  if (std::optional<Fold> fold = Fold::of(op)) {
    widened.insert(fold->combiner->getResult(0));
    Value term = fold->term->get();
    if (term.hasOneUse() && term.getParentBlock() == &body &&
        term.getType() != wide &&
        isa_and_present<arith::MulFOp, arith::TruncFOp>(term.getDefiningOp()))
      widened.insert(term);
  } else {
    widened = findTerms(op).value_or(DenseSet<Value>());
  }

  for (auto [argument, operand] :
       llvm::zip_equal(body.getArguments(), op->getOperands()))
    argument.setType(getElementTypeOrSelf(operand));
  for (Operation &inner : llvm::make_early_inc_range(body)) {
    if (&inner != body.getTerminator() &&
        !(inner.getNumResults() == 1 && widened.contains(inner.getResult(0))))
      continue;
    builder.setInsertionPoint(&inner);
    for (OpOperand &operand : inner.getOpOperands())
      operand.set(Expr(builder, operand.get()).to(wide));
    for (Value result : inner.getResults())
      result.setType(wide);
    if (isa<arith::ExtFOp, arith::TruncFOp>(inner)) {
      inner.replaceAllUsesWith(inner.getOperands());
      inner.erase();
    }
  }
}
