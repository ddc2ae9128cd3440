//===- Indexing.cpp - Scans and scatters, in linalg -----------------------===//
//
// Each element of the result looks at all terms that may be its own.
//
//===----------------------------------------------------------------------===//

#include "Steps.h"

#include "Pairs.h"
#include "attn/Dialect/Attn/IR/Limits.h"
#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

using namespace mlir;
using namespace mlir::attn;
using arith::AtomicRMWKind;

static Expr getIndex(ImplicitLocOpBuilder &builder, int64_t loop) {
  return {builder, linalg::IndexOp::create(builder, loop)};
}

static Expr foldIf(Expr isOwn, AtomicRMWKind kind, Expr earlier, Expr term) {
  ImplicitLocOpBuilder &builder = term.getBuilder();
  term = term.to(earlier.getType());
  if (kind != AtomicRMWKind::assign)
    term = {builder, arith::getReductionOp(kind, builder, builder.getLoc(),
                                           earlier, term)};
  return select(isOwn, term, earlier);
}

template <typename Op>
static Value scan(ImplicitLocOpBuilder &builder, Op op, Value input) {
  Type element = getElementTypeOrSelf(input),
       wide = isa<FloatType>(element) ? builder.getF64Type() : element;
  Value start =
      linalg::FillOp::create(
          builder,
          arith::getIdentityValue(op.getKind(), wide, builder, op.getLoc()),
          createEmptyLike(builder, input, wide))
          .getResult(0);
  Indexed terms = inOrder(input);
  int64_t along = terms.loops[op.getDim()] = terms.loops.size();
  Value folds =
      createGeneric(builder, terms, inOrder(start), [&](ArrayRef<Expr> x) {
        Expr own = getIndex(builder, op.getDim()),
             other = getIndex(builder, along);
        return foldIf(op.getReverse() ? own <= other : other <= own,
                      op.getKind(), x[1], x[0]);
      });
  return convertElements(builder, folds, element);
}

SmallVector<Value> attn::decompose(ImplicitLocOpBuilder &builder, ScanOp op) {
  return {scan(builder, op, op.getInput())};
}

SmallVector<Value> attn::decompose(ImplicitLocOpBuilder &builder,
                                   LocalScanOp op) {
  return {scan(builder, op, op.getSource())};
}

/// `positions` are empty for a whole tensor, and `extents` if nothing is
/// checked.
template <typename Op>
static Value scatter(ImplicitLocOpBuilder &builder, Op op, Value start,
                     ValueRange positions, ValueRange extents) {
  Type element = getElementTypeOrSelf(start);
  if (isNarrowReal(element))
    start = convertElements(builder, start, builder.getF32Type());
  SmallVector<Indexed> inputs{inOrder(op.getUpdates())};
  for (Value indices : op.getIndices()) {
    Indexed &input = inputs.emplace_back(inOrder(indices));
    for (auto [loop, extent] : llvm::zip_equal(
             input.loops, cast<ShapedType>(indices.getType()).getShape()))
      loop = extent == 1 ? Indexed::kFirst : loop;
  }
  int64_t firstOwn = inputs.front().loops.size(), next = firstOwn;
  Indexed init{start, {}};
  for (int64_t dim : op.getDims())
    init.loops.push_back(dim == ScatterOp::kIndexed ? next++ : dim);
  Value folds = createGeneric(builder, inputs, init, [&](ArrayRef<Expr> x) {
    Expr isOwn = Expr::constant(builder, builder.getI1Type(), 1);
    for (auto [number, index] : llvm::enumerate(x.drop_front().drop_back())) {
      Expr wanted = index.to(builder.getIndexType()),
           own = getIndex(builder, firstOwn + number);
      if (!extents.empty())
        cf::AssertOp::create(
            builder, (0 <= wanted) & (wanted < Expr(builder, extents[number])),
            kIndexOutside);
      if (!positions.empty())
        own = {builder, PositionOp::create(builder, positions[number], own)};
      isOwn = isOwn & equal(own, wanted);
    }
    return foldIf(isOwn, op.getKind(), x.back(), x.front());
  });
  return convertElements(builder, folds, element);
}

SmallVector<Value> attn::decompose(ImplicitLocOpBuilder &builder,
                                   ScatterOp op) {
  SmallVector<Value> extents;
  for (auto [own, dim] : llvm::enumerate(op.getDims()))
    if (dim == ScatterOp::kIndexed && !op.getDropsOutside())
      extents.push_back(
          builder.createOrFold<tensor::DimOp>(op.getDestination(), own));
  return {scatter(builder, op, op.getDestination(), /*positions=*/{}, extents)};
}

SmallVector<Value> attn::decompose(ImplicitLocOpBuilder &builder,
                                   LocalScatterOp op) {
  Value start = op.getDestination();
  return {scatter(builder, op,
                  op.getClears() ? createFilled(builder, start, 0) : start,
                  op.getPositions(), op.getExtents())};
}
