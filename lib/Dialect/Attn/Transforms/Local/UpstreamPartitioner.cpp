//===- UpstreamPartitioner.cpp - One rank's share of an upstream op -------===//

#include "UpstreamPartitioner.h"

#include "Dialect/Attn/Transforms/Shardings/Rules.h"
#include "OpPartitioner.h"
#include "PendingSums.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

namespace {
class UpstreamPartitioner {
public:
  UpstreamPartitioner(LocalBuilder &builder, const Mesh &mesh, Operation *op,
                      MutableArrayRef<Shard> operands);

  SmallVector<Shard> run();

private:
  Shard fetch(size_t tensor);
  /// Of a result's dimension that no factor gives, or null if only the op can
  /// tell.
  Value computeExtent(size_t dim);
  /// Compares what the types state with what only the call knows.
  void checkStatedExtents();
  SmallVector<Value> getLocalValues() const {
    return llvm::map_to_vector(locals, std::mem_fn(&Shard::value));
  }

  /// See `Shard::hasNarrowTerms`.
  bool givesNarrowTerms() const;

  Operation *build();
  Operation *build(linalg::LinalgOp whole);
  Operation *build(tensor::ExpandShapeOp whole);
  /// `whole` is the number of the tensor of which the op takes a slice.
  SmallVector<OpFoldResult> narrowSlice(OffsetSizeAndStrideOpInterface slice,
                                        size_t whole,
                                        SmallVector<OpFoldResult> &sizes);
  Value startSum(linalg::LinalgOp whole, const Shard &init);
  void restrictLookup(tensor::ExtractOp lookup, size_t table, size_t loopCount);

  LocalBuilder &builder;
  const Mesh &mesh;
  Operation *op;
  MutableArrayRef<Shard> operands;
  SmallVector<Value> tensors;
  SmallVector<StringAttr> pendingAxes;
  OpPartitioner partitioner;
  /// As the local op takes and gives them.
  SmallVector<Shard, 3> locals, results;
};
} // namespace

UpstreamPartitioner::UpstreamPartitioner(LocalBuilder &builder,
                                         const Mesh &mesh, Operation *op,
                                         MutableArrayRef<Shard> operands)
    : builder(builder), mesh(mesh), op(op), operands(operands),
      tensors(getTensorOperands(op)),
      pendingAxes(settleSums(builder, mesh, op, operands)),
      partitioner(builder, mesh, op, operands) {
  partitioner.addSumAxes(pendingAxes);
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!structured || !op->getNumResults() || !getLookup(structured))
    return;
  // A lookup tests its index against one interval.
  size_t table =
      llvm::find(tensors, getLookup(structured).getTensor()) - tensors.begin();
  for (auto [dim, use] :
       llvm::enumerate(partitioner.getRule().tensors[table])) {
    SplitAttr &split = partitioner.getFactorSplit(table, dim);
    if (use.factor >= structured.getNumLoops() && !split.isConsecutive())
      split = SplitAttr::getWhole(op->getContext());
  }
}

/// If one of the op's tensor operands is a destination that it overwrites
/// entirely and never reads, returns the number of the result that is computed
/// there.
static std::optional<size_t> findOverwrittenResult(Operation *op,
                                                   size_t tensor) {
  if (!isa<linalg::LinalgOp, linalg::SoftmaxOp>(op))
    return std::nullopt;
  auto filling = cast<DestinationStyleOpInterface>(op);
  // Scalars among the inputs do not count as tensors.
  size_t inputs = llvm::count_if(ValueRange(filling.getDpsInputs()).getTypes(),
                                 llvm::IsaPred<TensorType>);
  if (tensor < inputs || tensor >= inputs + op->getNumResults())
    return std::nullopt;
  OpOperand *destination = filling.getDpsInitOperand(tensor - inputs);
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    if (structured.isInitTensor(destination) ||
        !structured.getMatchingIndexingMap(destination)
             .isProjectedPermutation(/*allowZeroInResults=*/false))
      return std::nullopt;
  return tensor - inputs;
}

Shard UpstreamPartitioner::fetch(size_t tensor) {
  Shard &owner =
      operands[llvm::find(tensors, tensors[tensor]) - tensors.begin()];
  Shard wanted{/*value=*/nullptr, owner.wholeType, owner.extents,
               partitioner.getNeededPlacements(tensor)};
  if (std::optional<size_t> result = findOverwrittenResult(op, tensor))
    return builder.createEmpty(results[*result]);
  wanted.value = owner.findCopy(wanted.placements);
  if (wanted.value)
    return wanted;
  wanted.value = builder.reshard(owner, wanted.placements).value;
  if (!owner.sourceless && wanted.value != owner.value)
    owner.copies.emplace_back(wanted.placements, wanted.value);
  return wanted;
}

Value UpstreamPartitioner::computeExtent(size_t dim) {
  auto getExtent = [&](const Shard &shard, size_t at) {
    return Expr(builder, shard.extents[at]);
  };
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op)) {
    Expr product(builder, builder.getConstant(1));
    ReassociationIndices group = collapse.getReassociationIndices()[dim];
    for (int64_t fine : group)
      product = product * getExtent(operands[0], fine);
    return product;
  }
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
    return builder.getSize(expand.getMixedOutputShape()[dim]);
  if (auto generate = dyn_cast<tensor::GenerateOp>(op))
    return builder.getSize(
        generate
            .getDynamicExtents()[generate.getType().getDynamicDimIndex(dim)]);
  if (auto pad = dyn_cast<tensor::PadOp>(op))
    return Expr(builder, builder.getSize(pad.getMixedLowPad()[dim])) +
           getExtent(operands[0], dim) +
           Expr(builder, builder.getSize(pad.getMixedHighPad()[dim]));
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    return builder.getScalar(
        slice.getSizes()[slice.getType().getDynamicDimIndex(dim)]);
  if (!isa<tensor::ConcatOp>(op))
    return nullptr;
  Expr sum(builder, builder.getConstant(0));
  for (const Shard &part : operands)
    sum = sum + getExtent(part, dim);
  return sum;
}

void UpstreamPartitioner::checkStatedExtents() {
  auto check = [&](StringRef subject, Value actual, Value stated) {
    if (!isEqualConstantIntOrValue(actual, stated))
      CheckOp::create(builder, subject, actual, stated, stated);
  };
  if (auto insert = dyn_cast<tensor::InsertSliceOp>(op)) {
    const Value *extent = operands[0].extents.begin();
    for (auto [dim, size] : llvm::enumerate(insert.getMixedSizes()))
      if (!insert.getDroppedDims()[dim])
        check("an extent of what is inserted", *extent++,
              builder.getSize(size));
  }
  auto concat = dyn_cast<tensor::ConcatOp>(op);
  if (!concat && !isa<tensor::PadOp>(op))
    return;
  for (auto [dim, extent] : llvm::enumerate(results[0].extents))
    if (!results[0].wholeType.isDynamicDim(dim) &&
        (!concat || dim == concat.getDim()))
      check("an extent of the result", computeExtent(dim), extent);
}

/// A sum across ranks must hold its initial value once.
Value UpstreamPartitioner::startSum(linalg::LinalgOp whole, const Shard &init) {
  Value empty = builder.createEmpty(results[0]).value;
  if (isZeros(whole.getDpsInits().front()))
    return createFilled(builder, empty, 0);
  Expr isFirst =
      equal(mesh.getPartIndex(Expr(builder, builder.getRank()),
                              partitioner.getSumAxes(tensors.size())),
            0);
  auto loops = llvm::to_vector<5>(llvm::seq<int64_t>(init.placements.size()));
  return createGeneric(
      builder, {{init.value, loops}}, {empty, loops}, [&](ArrayRef<Expr> x) {
        return select(isFirst, x[0].to(x[1].getType()), x[1].like(0));
      });
}

/// Makes it give 0 for an element that another rank has.
void UpstreamPartitioner::restrictLookup(tensor::ExtractOp lookup, size_t table,
                                         size_t loopCount) {
  SmallVector<Value, 4> sets = builder.getPositions(locals[table]);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(lookup);
  Expr isHeld = Expr::constant(builder, builder.getI1Type(), 1);
  for (auto [dim, index] : llvm::enumerate(lookup.getIndicesMutable())) {
    if (partitioner.getRule().tensors[table][dim].factor < loopCount ||
        locals[table].placements[dim].isWhole())
      continue;
    ImplicitLocOpBuilder outside(builder.getLoc(), lookup->getParentOp());
    Expr zero(builder, builder.getConstant(0)),
        first(builder, PositionOp::create(outside, sets[dim], zero)),
        count(builder, CountOp::create(outside, sets[dim]));
    Expr local = Expr(builder, index.get()) - first;
    Expr isInside = (0 <= local) & (local < count);
    index.set(select(isInside, local, zero));
    isHeld = isHeld & isInside;
  }
  Operation *yield = lookup->getBlock()->getTerminator();
  builder.setInsertionPoint(yield);
  Expr element(builder, lookup);
  yield->setOperand(0, select(isHeld, element, element.like(0)));
}

Operation *UpstreamPartitioner::build(linalg::LinalgOp whole) {
  const ShardingRule &rule = partitioner.getRule();
  size_t given =
      llvm::count_if(op->getOperandTypes(), llvm::IsaPred<TensorType>);
  bool isSummed = partitioner.isSummed(tensors.size());
  if (isSummed && isSum(whole))
    locals[given - 1].value = startSum(whole, locals[given - 1]);

  SmallVector<Value> sets(whole.getNumLoops()), values = getLocalValues();
  for (auto [local, uses] : llvm::zip(locals, rule.tensors))
    for (auto [use, placement, set] :
         llvm::zip_equal(uses, local.placements, builder.getPositions(local)))
      if (!placement.isWhole() && use.factor < sets.size())
        sets[use.factor] = set;
  auto local =
      cast<linalg::LinalgOp>(builder.cloneLocal(op, values,
                                                ValueRange(values)
                                                    .take_front(given)
                                                    .take_back(results.size())
                                                    .getTypes()));
  builder.useGlobalIndices(local, sets, [&](OpOperand &use) {
    auto extract = dyn_cast<tensor::ExtractOp>(use.getOwner());
    auto table = std::find(values.begin() + given, values.end(),
                           extract ? extract.getTensor() : Value());
    return table != values.end() &&
           rule.tensors[table - values.begin()][use.getOperandNumber() - 1]
                   .factor < sets.size();
  });
  if (!isSummed)
    return local;
  if (tensor::ExtractOp lookup = getLookup(whole);
      lookup && pendingAxes.empty())
    restrictLookup(getLookup(local),
                   llvm::find(tensors, lookup.getTensor()) - tensors.begin(),
                   sets.size());
  if (llvm::equal(local.getBlock()->getArgumentTypes(),
                  local->getOperandTypes(), [](Type element, Type operand) {
                    return element == getElementTypeOrSelf(operand);
                  }))
    return local;
  IRRewriter rewriter(builder);
  linalg::GenericOp generic = generalize(rewriter, local);
  widenBody(builder, generic);
  return generic;
}

Operation *UpstreamPartitioner::build(tensor::ExpandShapeOp whole) {
  const Shard &result = results.front();
  for (auto [flat, group] : llvm::enumerate(whole.getReassociationIndices())) {
    Expr product(builder, builder.getConstant(1));
    for (int64_t dim : group)
      product = product * Expr(builder, result.extents[dim]);
    if (operands[0].wholeType.isDynamicDim(flat) &&
        Value(product) != operands[0].extents[flat])
      CheckOp::create(builder, "the extent that is expanded",
                      operands[0].extents[flat], product, product);
  }
  auto model =
      builder.createEmpty(result).value.getDefiningOp<tensor::EmptyOp>();
  return tensor::ExpandShapeOp::create(
      builder, model.getType(), locals[0].value,
      whole.getReassociationIndices(), model.getMixedSizes());
}

SmallVector<OpFoldResult>
UpstreamPartitioner::narrowSlice(OffsetSizeAndStrideOpInterface slice,
                                 size_t whole,
                                 SmallVector<OpFoldResult> &sizes) {
  SmallVector<OpFoldResult> offsets =
                                builder.getScalars(slice.getMixedOffsets()),
                            strides =
                                builder.getScalars(slice.getMixedStrides());
  sizes = builder.getScalars(slice.getMixedSizes());
  const ShardingRule &rule = partitioner.getRule();
  const Shard &local = locals[whole];
  for (auto [dim, use] : llvm::enumerate(rule.tensors[whole])) {
    const Factor &factor = rule.factors[use.factor];
    auto get = [&](OpFoldResult number) {
      return Expr(builder, getValueOrCreateConstantIndexOp(
                               builder, builder.getLoc(), number));
    };
    if (factor.period) {
      int64_t parts = mesh.countParts(local.placements[dim].split.getAxes());
      for (OpFoldResult *number : {&offsets[dim], &sizes[dim]})
        *number = builder.getIndexAttr(*getConstantIntValue(*number) / parts);
    } else if (factor.kind == Factor::Parallel) {
      sizes[dim] =
          tensor::getMixedSize(builder, builder.getLoc(), local.value, dim);
      // The slice's type keeps its `?`.
      if (slice.isDynamicSize(dim))
        sizes[dim] = Value(get(sizes[dim]));
    } else if (local.wholeType.isDynamicDim(dim) ||
               slice.isDynamicOffset(dim) || slice.isDynamicSize(dim) ||
               slice.isDynamicStride(dim)) {
      // The verifier could not check these.
      Expr first = get(offsets[dim]), size = get(sizes[dim]),
           zero = size.like(0);
      Expr last(builder, local.extents[dim]);
      CheckOp::create(builder, "the size of a slice", size, zero, last);
      for (Expr index : {first, first + (size - 1) * get(strides[dim])})
        CheckOp::create(builder, "an index of a slice",
                        select(equal(size, 0), zero, index), zero,
                        max(last - 1, 0));
    }
  }
  return offsets;
}

Operation *UpstreamPartitioner::build() {
  if (auto structured = dyn_cast<linalg::LinalgOp>(op);
      structured && !results.empty())
    return build(structured);
  // The cost model knows no other op, and needs only its results' memory.
  if (builder.isForCosting())
    return nullptr;
  checkStatedExtents();
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
    return build(expand);
  SmallVector<Type> types(op->getResultTypes());
  const Shard *next = results.begin();
  for (Type &type : types)
    if (isa<TensorType>(type)) {
      type =
          LocalBuilder::getLocalType(mesh, next->wholeType, next->placements);
      ++next;
    }
  if (!isa<tensor::ExtractSliceOp, tensor::InsertSliceOp>(op))
    return builder.cloneLocal(op, getLocalValues(), types);

  auto slice = cast<OffsetSizeAndStrideOpInterface>(op);
  bool inserts = isa<tensor::InsertSliceOp>(op);
  SmallVector<OpFoldResult> sizes,
      offsets = narrowSlice(slice, inserts, sizes),
      strides = builder.getScalars(slice.getMixedStrides());
  if (inserts)
    return tensor::InsertSliceOp::create(
        builder, locals[0].value, locals[1].value, offsets, sizes, strides);
  return tensor::ExtractSliceOp::create(
      builder, cast<RankedTensorType>(types[0]), locals[0].value, offsets,
      sizes, strides);
}

bool UpstreamPartitioner::givesNarrowTerms() const {
  if (!pendingAxes.empty())
    return llvm::all_of(operands, [](const Shard &operand) {
      return operand.pendingAxes.empty() || operand.hasNarrowTerms;
    });
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  return structured && (Contraction::of(structured) || getLookup(structured));
}

SmallVector<Shard> UpstreamPartitioner::run() {
  size_t first = tensors.size();
  for (size_t tensor : llvm::seq(first, partitioner.getRule().tensors.size())) {
    Shard &result = results.emplace_back(partitioner.getResultLayout(tensor));
    for (auto [dim, extent] : llvm::enumerate(result.extents))
      if (!extent)
        extent = builder.isForCosting() &&
                         !isa<tensor::CollapseShapeOp, tensor::ConcatOp>(op)
                     ? builder.getConstant(1)
                     : computeExtent(dim);
  }
  for (size_t tensor : llvm::seq(first))
    locals.push_back(fetch(tensor));

  Operation *local = build();
  SmallVector<Shard> stored;
  for (OpResult whole : op->getResults()) {
    Value value = local ? local->getResult(whole.getResultNumber()) : nullptr;
    if (!isa<TensorType>(whole.getType())) {
      builder.setScalar(whole, value);
      continue;
    }
    size_t tensor = first + stored.size();
    Shard result = results[stored.size()];
    result.value = value ? value : builder.createEmpty(result).value;
    for (auto [dim, extent] : llvm::enumerate(result.extents))
      if (!extent)
        extent = builder.createOrFold<tensor::DimOp>(value, dim);
    partitioner.setExtents(tensor, result.extents);
    if (!partitioner.isSummed(tensor)) {
      result = partitioner.reshardResult(tensor, result);
    } else {
      result.hasNarrowTerms = givesNarrowTerms();
      if (mayStayPending(whole))
        result.pendingAxes.assign(partitioner.getSumAxes(tensor));
      else
        result = partitioner.storeResult(tensor, result);
    }
    stored.push_back(result);
  }
  return stored;
}

SmallVector<Shard> attn::partitionUpstream(LocalBuilder &builder,
                                           const Mesh &mesh, Operation *op,
                                           MutableArrayRef<Shard> operands) {
  return UpstreamPartitioner(builder, mesh, op, operands).run();
}
