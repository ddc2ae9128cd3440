//===- Reshard.cpp - From any placement to any other ----------------------===//

#include "LocalBuilder.h"

#include "attn/Analysis/Scalar/Structured.h"
#include "attn/Dialect/Attn/IR/IndexSet.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::attn;

Shard LocalBuilder::createEmptyWith(Shard shard, size_t dim,
                                    Placement placement) {
  shard.placements[dim] = placement;
  return createEmpty(std::move(shard));
}

/// Builds `Op` from `source` into `destination`, which then has its result.
template <typename Op, typename... Args>
static Op fill(ImplicitLocOpBuilder &builder, const Shard &source,
               Shard &destination, Args... args) {
  auto op = Op::create(builder, destination.value.getType(), source.value,
                       destination.value, args...);
  destination.value = op->getResult(0);
  return op;
}

Shard LocalBuilder::slice(const Shard &shard, size_t dim, Placement placement) {
  Shard result = createEmptyWith(shard, dim, placement);
  fill<LocalSliceOp>(*this, shard, result, dim,
                     getPositions(placement, shard.extents[dim]));
  return result;
}

Shard LocalBuilder::allGather(const Shard &shard, size_t dim) {
  Shard result = createEmptyWith(shard, dim, {SplitAttr::getWhole(context)});
  fill<AllGatherOp>(*this, shard, result, mesh.getSymbol().getValue(), dim,
                    shard.placements[dim].split);
  return result;
}

Shard LocalBuilder::allToAll(const Shard &shard, size_t gatherDim,
                             size_t scatterDim, Placement placement) {
  Shard result = shard;
  result.placements[gatherDim] = {SplitAttr::getWhole(context)};
  result = createEmptyWith(result, scatterDim, placement);
  fill<AllToAllOp>(*this, shard, result, mesh.getSymbol().getValue(), gatherDim,
                   shard.placements[gatherDim].split, scatterDim,
                   placement.split);
  return result;
}

Shard LocalBuilder::exchange(const Shard &shard, Shard wanted,
                             ExchangeKind kind,
                             std::optional<ArrayRef<StringAttr>> sumAxes) {
  // Along any other axis, ranks hold the same elements or ones that stay put.
  auto axes =
      llvm::to_vector_of<Attribute>(sumAxes.value_or(ArrayRef<StringAttr>()));
  for (auto [from, to] : llvm::zip_equal(shard.placements, wanted.placements))
    if (from != to)
      llvm::append_range(axes, from.split.getAxes());

  Shard result = createEmpty(wanted);
  auto op = fill<ExchangeOp>(*this, shard, result, mesh.getSymbol(),
                             getArrayAttr(axes), kind, sumAxes.has_value());

  InsertionGuard guard(*this);
  Value rank =
      createBlock(&op.getBoxes(), {}, getIndexType(), getLoc())->getArgument(0);
  SmallVector<Value> boxes;
  for (const Placements &box : {shard.placements, wanted.placements})
    for (auto [placement, extent] : llvm::zip_equal(box, shard.extents))
      boxes.push_back(createPositions(placement, extent, rank));
  YieldOp::create(*this, boxes);
  return result;
}

namespace {
/// A change of placements as named collectives, by dimension.
struct NamedSteps {
  SmallVector<size_t> slices;
  /// The dimension that becomes whole, and the one that takes over its axes.
  SmallVector<std::pair<size_t, size_t>> allToAlls;
  SmallVector<size_t> allGathers;
};
} // namespace

static std::optional<NamedSteps> findNamedSteps(ArrayRef<Placement> from,
                                                ArrayRef<Placement> to) {
  NamedSteps steps;
  SmallVector<size_t> scattered;
  for (size_t dim : llvm::seq(from.size())) {
    if (from[dim] == to[dim])
      continue;
    if (!from[dim].isWhole() && !to[dim].isWhole())
      return std::nullopt;
    (to[dim].isWhole() ? steps.allGathers : scattered).push_back(dim);
  }

  for (size_t dim : scattered) {
    auto *gathered = llvm::find_if(steps.allGathers, [&](size_t other) {
      return from[other].split.hasSameAxesAs(to[dim].split);
    });
    if (gathered != steps.allGathers.end() && !to[dim].overlaps()) {
      steps.allToAlls.emplace_back(*gathered, dim);
      steps.allGathers.erase(gathered);
    } else if (llvm::none_of(from, [&](Placement placement) {
                 return placement.split.sharesAxisWith(to[dim].split);
               })) {
      steps.slices.push_back(dim);
    } else {
      return std::nullopt;
    }
  }
  return steps;
}

/// As `{a}` and `{a} weights [1, 1]` do for an even extent.
static bool giveSameIntervals(const Mesh &mesh, Placement one, Placement other,
                              int64_t extent) {
  if (one == other || one.overlaps() || other.overlaps() ||
      one.split.isBalanced() || other.split.isBalanced() ||
      ShapedType::isDynamic(extent) ||
      one.split.getAxes() != other.split.getAxes())
    return false;
  return llvm::equal(
      getParts(mesh, one.split, extent), getParts(mesh, other.split, extent),
      [](IndexSet<int64_t> a, IndexSet<int64_t> b) {
        int64_t last = a.count - 1;
        return a.count == b.count &&
               (last < 0 ||
                (a.start == b.start && a.getPosition(last) == a.start + last &&
                 b.getPosition(last) == b.start + last));
      });
}

Shard LocalBuilder::reshard(Shard shard, ArrayRef<Placement> wanted,
                            ExchangeKind kind) {
  if (Value sourceless = shard.sourceless) {
    shard.placements.assign(wanted);
    shard = createEmpty(std::move(shard));
    shard.value = createSourceless(sourceless, shard);
    return shard;
  }
  shard.copies.clear();
  for (auto [from, to, extent] :
       llvm::zip_equal(shard.placements, wanted, shard.wholeType.getShape()))
    if (giveSameIntervals(mesh, from, to, extent))
      from = to;
  std::optional<NamedSteps> steps = findNamedSteps(shard.placements, wanted);
  if (!steps)
    return exchange(
        shard,
        {/*value=*/nullptr, shard.wholeType, shard.extents, Placements(wanted)},
        kind);
  // Shrink first and grow last, so that the fewest bytes travel.
  for (size_t dim : steps->slices)
    shard = slice(shard, dim, wanted[dim]);
  for (auto [gatherDim, scatterDim] : steps->allToAlls)
    shard = allToAll(shard, gatherDim, scatterDim, wanted[scatterDim]);
  for (size_t dim : steps->allGathers)
    shard = allGather(shard, dim);
  return shard;
}

Value LocalBuilder::reshardInto(const Shard &shard, const Shard &destination) {
  Value moved = reshard(shard, destination.placements).value;
  auto move = moved.getDefiningOp<DestinationStyleOpInterface>();
  Operation *empty = move.getDpsInits().front().getDefiningOp();
  move.setDpsInitOperand(0, destination.value);
  empty->erase();
  return moved;
}

static Value roundInto(ImplicitLocOpBuilder &builder, Value terms,
                       Value empty) {
  auto type = cast<RankedTensorType>(empty.getType());
  auto loops = llvm::to_vector<5>(llvm::seq(type.getRank()));
  return createGeneric(
      builder, {{terms, loops}}, {empty, loops},
      [&](ArrayRef<Expr> x) { return x[0].to(type.getElementType()); });
}

/// Copies are what is left of the program's own roundings of such terms.
static bool isReshapedOrCopied(Value tensor) {
  auto generic = tensor.getDefiningOp<linalg::GenericOp>();
  return generic
             ? linalg::isaCopyOpInterface(generic)
             : isa_and_present<tensor::ExpandShapeOp, tensor::CollapseShapeOp,
                               tensor::CastOp>(tensor.getDefiningOp());
}

/// Next to its product, the rounding becomes part of that.
static Value roundBeforeReshapes(ImplicitLocOpBuilder &builder, Value terms,
                                 Type element) {
  if (!isReshapedOrCopied(terms))
    return roundInto(
        builder, terms,
        tensor::EmptyOp::create(
            builder, tensor::getMixedSizes(builder, builder.getLoc(), terms),
            element));
  Operation *wide = terms.getDefiningOp();
  Type narrowType = cast<RankedTensorType>(terms.getType()).clone(element);
  Value source = roundBeforeReshapes(builder, wide->getOperand(0), element);
  if (isa<linalg::GenericOp>(wide))
    return builder.createOrFold<tensor::CastOp>(narrowType, source);
  Operation *narrow = builder.clone(*wide);
  narrow->setOperand(0, source);
  narrow->getResult(0).setType(narrowType);
  return narrow->getResult(0);
}

Shard LocalBuilder::roundTerms(const Shard &terms, Type element) {
  Shard rounded = terms;
  rounded.wholeType = rounded.wholeType.clone(element);
  rounded.value =
      isReshapedOrCopied(terms.value)
          ? roundBeforeReshapes(*this, terms.value, element)
          : roundInto(*this, terms.value, createEmpty(rounded).value);
  return rounded;
}

Shard LocalBuilder::sum(Shard terms, SmallVector<StringAttr> axes,
                        const Shard &wanted) {
  RankedTensorType wideType = terms.wholeType;
  // Terms of f16 might overflow where their sum does not.
  if (Type element = wanted.wholeType.getElementType();
      terms.hasNarrowTerms && element.isBF16())
    terms = roundTerms(terms, element);
  bool overlaps =
      llvm::any_of(terms.placements, std::mem_fn(&Placement::overlaps));
  auto isSummed = [&](StringAttr axis) {
    return llvm::is_contained(axes, axis);
  };
  for (auto [dim, to] : llvm::enumerate(wanted.placements)) {
    ArrayRef<StringAttr> splitAxes = to.split.getAxes();
    if (!terms.placements[dim].isWhole() || to.isWhole() ||
        !llvm::all_of(splitAxes, isSummed))
      continue;
    llvm::erase_if(axes, [&](StringAttr axis) {
      return llvm::is_contained(splitAxes, axis);
    });
    Shard part = terms;
    part.placements[dim] = to;
    // Only the last addition rounds.
    part.wholeType = axes.empty() && !overlaps ? wanted.wholeType : wideType;
    part = createEmpty(part);
    fill<ReduceScatterOp>(*this, terms, part, mesh.getSymbol().getValue(), dim,
                          to.split);
    terms = part;
  }

  // An all-reduce would bring each rank all of what it only keeps a part of.
  bool dividesParts = llvm::any_of(
      llvm::zip_equal(terms.placements, wanted.placements), [&](auto pair) {
        auto [from, to] = pair;
        return !from.isWhole() && llvm::any_of(to.split.getAxes(), isSummed);
      });
  if (overlaps || dividesParts)
    return exchange(terms, wanted, ExchangeKind::SendRecv, axes);
  if (!axes.empty()) {
    ArrayAttr group = getArrayAttr(llvm::to_vector_of<Attribute>(axes));
    Shard total = createEmpty(
        {/*value=*/nullptr, wanted.wholeType, terms.extents, terms.placements});
    fill<AllReduceOp>(*this, terms, total, mesh.getSymbol().getValue(), group);
    terms = total;
  }
  return reshard(terms, wanted.placements);
}
