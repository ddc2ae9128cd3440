//===- Concatenations.cpp - Concatenations that are spelled as branches ---===//

#include "Foreign.h"

#include "Dialect/Attn/Transforms/Shardings/Extents.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::attn;

/// The loop of `index`, if it is that loop's index less `offset`.
static std::optional<int64_t> findLoop(Extents &extents, Value index,
                                       int64_t offset) {
  Polynomial subtracted = 0;
  if (auto difference = index.getDefiningOp<arith::SubIOp>()) {
    index = difference.getLhs();
    subtracted = extents.get(difference.getRhs());
  }
  auto loop = index.getDefiningOp<linalg::IndexOp>();
  if (!loop || subtracted != offset)
    return std::nullopt;
  return loop.getDim();
}

/// The element is `i < n0 ? a[i] : i < n0 + n1 ? b[i - n0] : ...`.
static void restore(linalg::GenericOp op) {
  auto choice = op.getBody()->back().getOperand(0).getDefiningOp<scf::IfOp>();
  auto test =
      choice ? choice.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
  if (!test || op.getNumResults() != 1 || op.hasDynamicShape() ||
      !op.getIndexingMapsArray().back().isIdentity() || !isMemoryEffectFree(op))
    return;
  Extents extents;
  std::optional<int64_t> dim = findLoop(extents, test.getLhs(), 0);
  if (!dim)
    return;
  auto type = cast<RankedTensorType>(op.getResultTypes().front());
  SmallVector<Value> pieces;
  int64_t end = 0;
  for (Value rest = op.getBody()->back().getOperand(0);;) {
    choice = rest.getDefiningOp<scf::IfOp>();
    if (choice && choice.getNumResults() != 1)
      return;
    auto read = (choice ? choice.thenYield().getOperand(0) : rest)
                    .getDefiningOp<tensor::ExtractOp>();
    if (!read ||
        op->isAncestor(read.getTensor().getParentBlock()->getParentOp()))
      return;
    RankedTensorType piece = read.getTensor().getType();
    if (piece.getRank() != type.getRank() || !piece.hasStaticShape())
      return;
    for (auto [own, index] :
         llvm::zip_equal(llvm::seq(type.getRank()), read.getIndices()))
      if (findLoop(extents, index, own == *dim ? end : 0) != own ||
          (own != *dim && piece.getDimSize(own) != type.getDimSize(own)))
        return;
    pieces.push_back(read.getTensor());
    end += piece.getDimSize(*dim);
    if (!choice)
      break;
    rest = choice.elseYield().getOperand(0);
    test = choice.getCondition().getDefiningOp<arith::CmpIOp>();
    if (!test || test.getPredicate() != arith::CmpIPredicate::ult ||
        findLoop(extents, test.getLhs(), 0) != dim ||
        extents.get(test.getRhs()) != end)
      return;
  }
  if (end != type.getDimSize(*dim))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  op->replaceAllUsesWith(tensor::ConcatOp::create(builder, *dim, pieces));
  op.erase();
}

void attn::restoreConcatenations(ModuleOp module) {
  module.walk([](linalg::GenericOp op) {
    if (op.getNumDpsInits() == 1)
      restore(op);
  });
}
