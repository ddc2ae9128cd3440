//===- Offsets.cpp - Slices at offsets that tensors hold ------------------===//

#include "Offsets.h"

#include "Dialect/Attn/Transforms/Import/Subscripts.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

/// No offset takes more steps, and the stack is finite.
constexpr int64_t kMaxSteps = 256;

/// The one element of `tensor`, or null. What it emits in vain is dead.
static Value computeElement(ImplicitLocOpBuilder &builder, Value tensor,
                            int64_t &budget) {
  if (TypedAttr splat = getSplat(tensor))
    return arith::ConstantOp::create(builder, splat);
  Operation *op = tensor.getDefiningOp();
  auto type = cast<ShapedType>(tensor.getType());
  if (!op || --budget < 0 || !type.hasStaticShape() ||
      type.getNumElements() != 1)
    return nullptr;
  if (isa<tensor::FromElementsOp>(op))
    return op->getOperand(0);
  if (isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op))
    return computeElement(builder, op->getOperand(0), budget);
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (!generic || generic.getNumResults() != 1 ||
      !generic.isAllParallelLoops() ||
      generic.isInitTensor(generic.getDpsInitOperand(0)) ||
      !llvm::all_of(generic.getBody()->without_terminator(),
                    [](Operation &inner) {
                      return isa<arith::ArithDialect>(inner.getDialect()) &&
                             isPure(&inner);
                    }))
    return nullptr;
  IRMapping mapping;
  for (OpOperand *input : generic.getDpsInputOperands()) {
    Value element = isa<TensorType>(input->get().getType())
                        ? computeElement(builder, input->get(), budget)
                        : input->get();
    if (!element)
      return nullptr;
    mapping.map(generic.getMatchingBlockArgument(input), element);
  }
  for (Operation &inner : generic.getBody()->without_terminator())
    builder.clone(inner, mapping);
  return mapping.lookupOrDefault(generic.getBody()->back().getOperand(0));
}

void attn::computeNumbersOnHost(func::FuncOp function) {
  function.walk([](tensor::ExtractOp read) {
    if (!read.getIndices().empty())
      return;
    ImplicitLocOpBuilder builder(read.getLoc(), read);
    int64_t budget = kMaxSteps;
    if (Value number = computeElement(builder, read.getTensor(), budget)) {
      read.replaceAllUsesWith(number);
      read.erase();
    }
  });
}

namespace {
class OffsetResolver {
public:
  explicit OffsetResolver(func::FuncOp function)
      : builder(function.getLoc(), function) {}

  void visit(Operation *op);

private:
  bool isRead(OpFoldResult number) const {
    auto value = dyn_cast<Value>(number);
    return value && readers.contains(value.getDefiningOp());
  }
  /// A scalar, or a tensor of one number if it `isRead`.
  Value getStart(OpFoldResult offset);
  template <typename SliceOp>
  void visitSlice(SliceOp op, Value whole);
  Value replace(tensor::ExtractSliceOp op);
  Value replace(tensor::InsertSliceOp op);

  ImplicitLocOpBuilder builder;
  /// The scalar ops that depend on an element of a tensor.
  DenseSet<Operation *> readers;
};
} // namespace

Value OffsetResolver::getStart(OpFoldResult offset) {
  if (!isRead(offset))
    return getValueOrCreateConstantIndexOp(builder, builder.getLoc(), offset);
  SetVector<Operation *> slice;
  slice.insert(cast<Value>(offset).getDefiningOp());
  for (size_t next = 0; next < slice.size(); ++next)
    for (Value operand : slice[next]->getOperands())
      if (isRead(operand))
        slice.insert(operand.getDefiningOp());
  Type i64 = builder.getI64Type();
  Value empty = tensor::EmptyOp::create(builder, ArrayRef<int64_t>(), i64);
  return createGeneric(builder, {}, inOrder(empty), [&](ArrayRef<Expr>) {
    IRMapping mapping;
    for (Operation *op : topologicalSort(slice))
      builder.clone(*op, mapping);
    return Expr(builder, mapping.lookup(cast<Value>(offset))).to(i64);
  });
}

Value OffsetResolver::replace(tensor::ExtractSliceOp op) {
  SmallVector<Indexed> starts;
  for (OpFoldResult offset : op.getMixedOffsets())
    if (isRead(offset))
      starts.push_back({getStart(offset), {}});
  Value empty = tensor::EmptyOp::create(builder, op.getType(), op.getSizes());
  return createGeneric(builder, starts, inOrder(empty), [&](ArrayRef<Expr> x) {
    SmallVector<Value> indices;
    int64_t loop = 0;
    for (auto [dim, offset, stride] :
         llvm::enumerate(op.getMixedOffsets(), op.getMixedStrides())) {
      Expr index = isRead(offset) ? x.consume_front().to(builder.getIndexType())
                                  : Expr(builder, getStart(offset));
      if (!op.getDroppedDims()[dim])
        index =
            index + Expr(builder, linalg::IndexOp::create(builder, loop++)) *
                        Expr(builder, getStart(stride));
      indices.push_back(index);
    }
    return Expr(builder,
                tensor::ExtractOp::create(builder, op.getSource(), indices));
  });
}

Value OffsetResolver::replace(tensor::InsertSliceOp op) {
  if (!op.hasUnitStride())
    return nullptr;
  SmallVector<Subscript> subscripts;
  int64_t window = 0;
  for (auto [dim, offset] : llvm::enumerate(op.getMixedOffsets())) {
    Subscript &subscript = subscripts.emplace_back();
    if (!isZeroInteger(offset))
      subscript.start = {getStart(offset), {}};
    if (!op.getDroppedDims()[dim])
      subscript.window = window++;
  }
  return createScatter(builder, arith::AtomicRMWKind::assign, op.getDest(),
                       op.getSource(), subscripts, /*dropsOutside=*/false);
}

template <typename SliceOp>
void OffsetResolver::visitSlice(SliceOp op, Value whole) {
  // An offset that is not 0 may be outside, which is for the call to report.
  SmallVector<OpFoldResult> offsets = op.getMixedOffsets();
  for (auto [offset, size, extent] :
       llvm::zip_equal(offsets, op.getStaticSizes(),
                       cast<ShapedType>(whole.getType()).getShape()))
    if (isZeroInteger(offset) && size == extent && op.hasUnitStride())
      offset = builder.getIndexAttr(0);
  auto [fixed, dynamic] = decomposeMixedValues(offsets);
  op.setStaticOffsets(fixed);
  op.getOffsetsMutable().assign(dynamic);

  auto isReadValue = [&](Value number) { return isRead(number); };
  if (llvm::none_of(op.getOffsets(), isReadValue) ||
      llvm::any_of(llvm::concat<Value>(op.getSizes(), op.getStrides()),
                   isReadValue))
    return;
  if (Value value = replace(op)) {
    op.replaceAllUsesWith(value);
    op.erase();
  }
}

void OffsetResolver::visit(Operation *op) {
  builder.setLoc(op->getLoc());
  builder.setInsertionPoint(op);
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    return visitSlice(slice, slice.getSource());
  if (auto slice = dyn_cast<tensor::InsertSliceOp>(op))
    return visitSlice(slice, slice.getDest());
  if (isa<tensor::ExtractOp>(op) ||
      (isa_and_present<arith::ArithDialect>(op->getDialect()) &&
       llvm::any_of(op->getOperands(),
                    [&](Value operand) { return isRead(operand); })))
    readers.insert(op);
}

void attn::resolveOffsets(func::FuncOp function) {
  OffsetResolver resolver(function);
  function.walk([&](Operation *op) { resolver.visit(op); });
}
