//===- Tracer.cpp - One element of a tensor, as a scalar expression -------===//

#include "Tracer.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::attn;

/// Beyond so many elements, the rest are leaves.
constexpr size_t kMaxTraced = 256;

static ArrayRef<int64_t> getShape(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}

std::optional<Indexed> attn::getOperandElement(linalg::LinalgOp op,
                                               OpOperand *operand,
                                               ArrayRef<int64_t> loops) {
  AffineMap map = op.getMatchingIndexingMap(operand);
  if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return std::nullopt;
  Indexed element{operand->get(), {}};
  for (auto [result, extent] :
       llvm::zip_equal(map.getResults(), op.getShape(operand))) {
    auto loop = dyn_cast<AffineDimExpr>(result);
    element.loops.push_back(loop && extent != 1 ? loops[loop.getPosition()]
                                                : Indexed::kFirst);
  }
  return element;
}

int64_t attn::countLongReductions(linalg::LinalgOp op) {
  SmallVector<unsigned> loops;
  op.getReductionDims(loops);
  SmallVector<int64_t> extents = op.getStaticLoopRanges();
  return llvm::count_if(loops,
                        [&](unsigned loop) { return extents[loop] != 1; });
}

std::optional<SmallVector<int64_t>> attn::getLoops(const Indexed &result,
                                                   int64_t reduced) {
  auto op = result.tensor.getDefiningOp<linalg::LinalgOp>();
  if (!op)
    return std::nullopt;
  AffineMap map =
      op.getIndexingMapMatchingResult(cast<OpResult>(result.tensor));
  if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return std::nullopt;
  SmallVector<int64_t> loops(op.getNumLoops(), reduced);
  size_t named = 0;
  for (auto [expr, along, extent] : llvm::zip_equal(
           map.getResults(), result.loops, getShape(result.tensor))) {
    if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
      loops[loop.getPosition()] = along;
      ++named;
    } else if (extent != 1) {
      return std::nullopt;
    }
  }
  if (named != op.getNumParallelLoops() || countLongReductions(op) > 1)
    return std::nullopt;
  return loops;
}

static bool isReshape(Operation *op) {
  return isa_and_present<tensor::ExpandShapeOp, tensor::CollapseShapeOp,
                         tensor::CastOp>(op) &&
         llvm::all_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>) &&
         isa<RankedTensorType>(op->getOperandTypes().front());
}

/// The same element of `other`, if the two differ only in dimensions of 1.
static std::optional<Indexed> matchUnitDims(const Indexed &element,
                                            Value other) {
  Indexed same{other, {}};
  auto isLong = [](int64_t extent) { return extent != 1; };
  if (llvm::count_if(getShape(other), isLong) !=
      llvm::count_if(getShape(element.tensor), isLong))
    return std::nullopt;
  size_t next = 0;
  for (int64_t extent : getShape(other)) {
    while (extent != 1 && getShape(element.tensor)[next] == 1)
      ++next;
    same.loops.push_back(extent == 1 ? Indexed::kFirst : element.loops[next++]);
  }
  return same;
}

std::optional<Indexed> attn::skipUnitReshape(const Indexed &element) {
  Operation *op = element.tensor.getDefiningOp();
  return isReshape(op) ? matchUnitDims(element, op->getOperand(0))
                       : std::nullopt;
}

std::optional<SmallVector<int64_t>>
attn::findUserLoops(const Indexed &element, OpOperand &use, int64_t others) {
  auto op = cast<linalg::LinalgOp>(use.getOwner());
  auto numbers = llvm::to_vector(llvm::seq<int64_t>(op.getNumLoops()));
  std::optional<Indexed> read = getOperandElement(op, &use, numbers);
  if (!read)
    return std::nullopt;
  auto loops =
      llvm::map_to_vector(op.getStaticLoopRanges(), [&](int64_t extent) {
        return extent == 1 ? Indexed::kFirst : others;
      });
  for (auto [loop, along, extent] :
       llvm::zip_equal(read->loops, element.loops, getShape(element.tensor))) {
    if (loop != Indexed::kFirst)
      loops[loop] = along;
    else if (extent != 1)
      return std::nullopt;
  }
  return loops;
}

std::optional<Indexed> attn::getUserElement(const Indexed &element,
                                            OpOperand &use) {
  auto op = cast<linalg::LinalgOp>(use.getOwner());
  std::optional<SmallVector<int64_t>> loops =
      findUserLoops(element, use, /*others=*/kCoordinateCount);
  if (!loops || llvm::is_contained(*loops, kCoordinateCount))
    return std::nullopt;
  std::optional<Indexed> result =
      getOperandElement(op, op.getDpsInitOperand(0), *loops);
  if (result)
    result->tensor = op->getResult(0);
  return result;
}

std::optional<Indexed> attn::followUse(const Indexed &element, OpOperand &use) {
  if (isReshape(use.getOwner()))
    return matchUnitDims(element, use.getOwner()->getResult(0));
  auto op = dyn_cast<linalg::LinalgOp>(use.getOwner());
  if (!op || !op.isAllParallelLoops() || op->getNumResults() != 1 ||
      !op.isDpsInput(&use))
    return std::nullopt;
  return getUserElement(element, use);
}

Tracer::Tracer(Location loc, const Coordinates &coordinates)
    : coordinates(coordinates), builder(loc, loc.getContext()) {
  builder.createBlock(
      &region, {}, SmallVector<Type>(kCoordinateCount, builder.getIndexType()),
      SmallVector<Location>(kCoordinateCount, loc));
}

Value Tracer::simplify(Operation *op) {
  SmallVector<Value> folded;
  if (!op->hasTrait<OpTrait::ConstantLike>() &&
      succeeded(builder.tryFold(op, folded)) && !folded.empty()) {
    op->erase();
    return folded.front();
  }
  for (Operation &earlier : region.front()) {
    if (&earlier != op &&
        OperationEquivalence::isEquivalentTo(
            &earlier, op, OperationEquivalence::exactValueMatch,
            /*markEquivalent=*/nullptr,
            OperationEquivalence::IgnoreLocations)) {
      op->erase();
      return earlier.getResult(0);
    }
  }
  return op->getResult(0);
}

Value Tracer::getIndexOrZero(int64_t dim) {
  return dim == Indexed::kFirst
             ? simplify(arith::ConstantIndexOp::create(builder, 0))
             : getIndex(dim);
}

Value Tracer::traceBody(linalg::LinalgOp op, ArrayRef<int64_t> loops,
                        Value wanted) {
  IRMapping mapping;
  auto get = [&](auto &self, Value value) -> Value {
    if (mapping.contains(value))
      return mapping.lookup(value);
    Operation *inner = value.getDefiningOp();
    Value result;
    if (value.getParentBlock() != op.getBlock()) {
      bool isNumber = !isa<ShapedType>(value.getType()) &&
                      matchPattern(value, m_Constant());
      result = isNumber ? simplify(builder.clone(*inner)) : value;
    } else if (!inner) {
      OpOperand *operand = op.getMatchingOpOperand(cast<BlockArgument>(value));
      if (!isa<ShapedType>(operand->get().getType()))
        result = self(self, operand->get());
      else if (auto element = getOperandElement(op, operand, loops);
               element && op.isDpsInput(operand))
        result = trace(*element);
    } else if (auto index = dyn_cast<linalg::IndexOp>(inner)) {
      result = getIndexOrZero(loops[index.getDim()]);
    } else if (inner->getNumResults() == 1 && inner->getNumRegions() == 0 &&
               isMemoryEffectFree(inner) &&
               llvm::all_of(inner->getOperands(), [&](Value operand) {
                 return Value(self(self, operand));
               })) {
      result = simplify(builder.clone(*inner, mapping));
    }
    if (result)
      mapping.map(value, result);
    return result;
  };
  return get(get, wanted);
}

Value Tracer::trace(Indexed element) {
  while (std::optional<Indexed> source = skipUnitReshape(element))
    element = *source;
  for (auto [along, extent] :
       llvm::zip_equal(element.loops, getShape(element.tensor)))
    along = extent == 1 ? Indexed::kFirst : along;
  for (const auto &[other, value] : known)
    if (value && other == element)
      return value;
  size_t slot = known.size();
  known.emplace_back(element, nullptr);

  Value value;
  auto op = element.tensor.getDefiningOp<linalg::LinalgOp>();
  if (TypedAttr splat = getSplat(element.tensor))
    value = simplify(arith::ConstantOp::create(builder, splat));
  else if (auto loops = getLoops(element, Indexed::kFirst);
           loops && op.isAllParallelLoops() && slot < kMaxTraced &&
           isMemoryEffectFree(op))
    value = traceBody(op, *loops,
                      op.getBlock()->getTerminator()->getOperand(
                          cast<OpResult>(element.tensor).getResultNumber()));
  if (!value) {
    auto indices = llvm::map_to_vector(
        element.loops, [&](int64_t dim) { return getIndexOrZero(dim); });
    value = tensor::ExtractOp::create(builder, element.tensor, indices);
    leaves[value] = element;
  }
  return known[slot].second = value;
}

Value Tracer::traceTerm(Value leaf, TypeID combiner, TypedAttr &initial) {
  const Indexed *element = getLeaf(leaf);
  if (!element || llvm::is_contained(element->loops, kPairKey))
    return nullptr;
  auto op = element->tensor.getDefiningOp<linalg::LinalgOp>();
  std::optional<SmallVector<int64_t>> loops = getLoops(*element, kPairKey);
  std::optional<Fold> fold = loops ? Fold::of(op) : std::nullopt;
  if (!fold || fold->combiner->getName().getTypeID() != combiner)
    return nullptr;
  initial = getSplat(op.getDpsInits().front());
  return initial ? traceBody(op, *loops, fold->term->get()) : nullptr;
}

const Indexed *Tracer::getLeaf(Value value) const {
  auto found = leaves.find(value);
  return found == leaves.end() ? nullptr : &found->second;
}

SetVector<Operation *> Tracer::getSlice(Value value) {
  SetVector<Operation *> slice;
  auto add = [&](Value each) {
    if (isTraced(each.getDefiningOp()))
      slice.insert(each.getDefiningOp());
  };
  add(value);
  for (size_t index = 0; index < slice.size(); ++index)
    llvm::for_each(slice[index]->getOperands(), add);
  SmallVector<Operation *, 0> ops = slice.takeVector();
  llvm::sort(ops, std::mem_fn(&Operation::isBeforeInBlock));
  return {llvm::from_range, ops};
}

SmallVector<OpOperand *> Tracer::getUses(Value tensor) {
  return llvm::filter_to_vector(llvm::make_pointer_range(tensor.getUses()),
                                [&](OpOperand *use) {
                                  return !isTraced(use->getOwner()) &&
                                         !isa<tensor::DimOp>(use->getOwner());
                                });
}

bool Tracer::dependsOn(Value value, Value other) {
  return value == other || llvm::any_of(getSlice(value), [&](Operation *op) {
           return llvm::is_contained(op->getOperands(), other);
         });
}

bool Tracer::variesAlong(Value value, PairDim dim) {
  return llvm::any_of(coordinates.parts[dim], [&](int64_t part) {
    return dependsOn(value, getIndex(part));
  });
}

Value Tracer::substitute(Value value, Value from, Value to) {
  IRMapping mapping;
  mapping.map(from, to);
  auto changes = [&](Value operand) { return mapping.contains(operand); };
  for (Operation *op : getSlice(value))
    if (op->getResult(0) != from && llvm::any_of(op->getOperands(), changes))
      mapping.map(op->getResult(0), simplify(builder.clone(*op, mapping)));
  return mapping.lookupOrDefault(value);
}

Value Tracer::copy(OpBuilder &destination, Value value, IRMapping &mapping) {
  Operation *op = value.getDefiningOp();
  if (!mapping.contains(value) && isTraced(op)) {
    for (Value operand : op->getOperands())
      copy(destination, operand, mapping);
    destination.clone(*op, mapping);
  }
  return mapping.lookupOrDefault(value);
}
