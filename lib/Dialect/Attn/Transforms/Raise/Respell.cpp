//===- Respell.cpp - Ops of exporters, in terms that have rules -----------===//

#include "Respell.h"

#include "attn/Support/Expr.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::attn;

static void cropFirst(tensor::PadOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  SmallVector<OpFoldResult> low = op.getMixedLowPad(),
                            high = op.getMixedHighPad();
  auto isPlain = [](OpFoldResult amount) {
    return getConstantIntValue(amount).value_or(-1) >= 0;
  };
  if (llvm::all_of(llvm::concat<OpFoldResult>(low, high), isPlain))
    return;
  auto get = [&](OpFoldResult number) {
    return Expr(builder,
                getValueOrCreateConstantIndexOp(builder, op.getLoc(), number));
  };
  // Returns how much is cut off, and leaves how much is added.
  auto takeCut = [&](OpFoldResult &amount) {
    Expr given = get(amount);
    amount = getAsOpFoldResult(max(given, 0));
    return max(0 - given, 0);
  };
  SmallVector<OpFoldResult> offsets(low.size(), builder.getIndexAttr(0)),
      strides(low.size(), builder.getIndexAttr(1)),
      sizes = tensor::getMixedSizes(builder, op.getLoc(), op.getSource());
  for (size_t dim : llvm::seq(low.size())) {
    if (isPlain(low[dim]) && isPlain(high[dim]))
      continue;
    Expr first = takeCut(low[dim]);
    offsets[dim] = getAsOpFoldResult(first);
    // As a value, so that the call reports a size that is negative.
    sizes[dim] = Value(get(sizes[dim]) - first - takeCut(high[dim]));
  }
  auto rest = tensor::ExtractSliceOp::create(builder, op.getSource(), offsets,
                                             sizes, strides);
  auto pad = tensor::PadOp::create(builder, op.getType(), rest, low, high);
  pad->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  pad.getRegion().takeBody(op.getRegion());
  op.replaceAllUsesWith(pad.getResult());
  op.erase();
}

namespace {
/// Numbers of dimensions before and after a reshape that have equally many
/// elements.
struct Cut {
  int64_t source, result;
};
} // namespace

/// Those that static extents prove, in rising order, short of all dimensions.
static SmallVector<Cut> findCuts(ArrayRef<int64_t> source,
                                 ArrayRef<int64_t> result) {
  auto areEqual = [](ArrayRef<int64_t> lhs, ArrayRef<int64_t> rhs) {
    return ShapedType::isStaticShape(lhs) && ShapedType::isStaticShape(rhs) &&
           llvm::product_of(lhs) == llvm::product_of(rhs) &&
           !llvm::is_contained(lhs, 0);
  };
  SmallVector<Cut> cuts;
  for (int64_t i = 1, firstFree = 1; i < std::ssize(source); ++i) {
    for (int64_t j = firstFree; j < std::ssize(result); ++j) {
      if (areEqual(source.take_front(i), result.take_front(j)) ||
          areEqual(source.drop_front(i), result.drop_front(j))) {
        cuts.push_back({i, j});
        firstFree = j + 1;
        break;
      }
    }
  }
  return cuts;
}

static void collapseAndExpand(tensor::ReshapeOp op) {
  auto from = dyn_cast<RankedTensorType>(op.getSource().getType());
  auto to = dyn_cast<RankedTensorType>(op.getType());
  auto list = op.getShape().getDefiningOp<tensor::FromElementsOp>();
  if (!from || !to || from.getRank() == 0 || to.getRank() == 0 ||
      (!list && !to.hasStaticShape()))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  SmallVector<OpFoldResult> sizes;
  for (auto [dim, extent] : llvm::enumerate(to.getShape()))
    sizes.push_back(ShapedType::isStatic(extent)
                        ? OpFoldResult(builder.getIndexAttr(extent))
                        : Value(Expr(builder, list.getElements()[dim])
                                    .to(builder.getIndexType())));

  SmallVector<Cut> cuts = findCuts(from.getShape(), to.getShape());
  cuts.push_back({from.getRank(), to.getRank()});
  SmallVector<ReassociationIndices> joined, split;
  Cut begin{0, 0};
  for (Cut end : cuts) {
    llvm::append_range(joined.emplace_back(),
                       llvm::seq(begin.source, end.source));
    llvm::append_range(split.emplace_back(),
                       llvm::seq(begin.result, end.result));
    begin = end;
  }
  Value value = op.getSource();
  if (std::ssize(joined) < from.getRank())
    value = tensor::CollapseShapeOp::create(builder, value, joined);
  value = builder.createOrFold<tensor::CastOp>(
      tensor::CollapseShapeOp::inferCollapsedType(to, split), value);
  if (std::ssize(split) < to.getRank())
    value = tensor::ExpandShapeOp::create(builder, to, value, split, sizes);
  op.replaceAllUsesWith(value);
  op.erase();
  if (list && list.use_empty())
    list.erase();
}

void attn::respell(func::FuncOp function) {
  function.walk(cropFirst);
  function.walk(collapseAndExpand);
}
