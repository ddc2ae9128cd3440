//===- Extents.cpp - Which dynamic extents are equal ----------------------===//

#include "Extents.h"

#include "attn/Dialect/Attn/IR/Attn.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::arith;

/// What lies further back is unknown, which keeps the stack and the time small.
constexpr int64_t kMaxDepth = 128;

Polynomial Extents::applyAssumptions(Polynomial number) const {
  for (const auto &[from, to] : assumptions)
    if (number.findLatest() >= from.number)
      number = number.substitute(from, to).value_or(number);
  return number;
}

void Extents::assumeEqual(const Polynomial &one, const Polynomial &other) {
  // Earlier symbols stay, since more is known in their terms.
  for (auto [from, to] : {std::pair(&one, &other), std::pair(&other, &one)})
    if (from->getSymbol() && from->findLatest() > to->findLatest())
      assumptions.emplace_back(*from->getSymbol(), *to);
}

Polynomial Extents::multiply(ArrayRef<Polynomial> factors) {
  std::optional<Polynomial> product = 1;
  for (const Polynomial &factor : factors)
    if (!(product = product->multiply(factor)))
      return createSymbol(/*isExtent=*/false);
  return *product;
}

std::optional<bool> Extents::compare(CmpIPredicate predicate, Value lhs,
                                     Value rhs) {
  using enum CmpIPredicate;
  std::optional<Polynomial> difference = get(lhs).add(get(rhs), /*times=*/-1);
  if (!difference || llvm::is_contained({ult, ule, ugt, uge}, predicate))
    return std::nullopt;
  auto [least, most] = difference->getBounds();
  auto holdsAt = [&](double number) {
    APInt sign(2, (number > 0) - (number < 0), /*isSigned=*/true);
    return applyCmpPredicate(predicate, sign, APInt(2, 0));
  };
  bool holds = holdsAt(least);
  if (holds != holdsAt(most) || holds != holdsAt(std::clamp(0.0, least, most)))
    return std::nullopt;
  return holds;
}

std::optional<bool> Extents::decide(Value condition) {
  if (std::optional<int64_t> constant = getConstantIntValue(condition))
    return *constant != 0;
  auto op = condition.getDefiningOp<CmpIOp>();
  if (!op || !holdsExtents(op.getLhs().getType()))
    return std::nullopt;
  return compare(op.getPredicate(), op.getLhs(), op.getRhs());
}

std::optional<Polynomial> Extents::compute(Value number) {
  using Result = std::optional<Polynomial>;
  Operation *op = number.getDefiningOp();
  llvm::SaveAndRestore deeper(depth, depth + 1);
  if (!op || depth > kMaxDepth)
    return std::nullopt;
  auto at = [&](unsigned operand) { return get(op->getOperand(operand)); };
  auto choose = [&](std::optional<bool> takesFirst, unsigned first) -> Result {
    if (takesFirst)
      return at(first + !*takesFirst);
    return at(first) == at(first + 1) ? Result(at(first)) : std::nullopt;
  };
  return TypeSwitch<Operation *, Result>(op)
      .Case([&](tensor::DimOp dim) -> Result {
        auto type = dyn_cast<RankedTensorType>(dim.getSource().getType());
        int64_t index = dim.getConstantIndex().value_or(-1);
        if (!type || index < 0 || index >= type.getRank())
          return std::nullopt;
        return getShape(dim.getSource())[index];
      })
      .Case([&](IndexCastOp cast) {
        return holdsExtents(cast.getIn().getType()) ? Result(at(0))
                                                    : std::nullopt;
      })
      .Case([&](ExtUIOp widening) {
        return widening.getIn().getType().isInteger(1)
                   ? Result(decide(widening.getIn()))
                   : std::nullopt;
      })
      .Case<AddIOp, SubIOp>(
          [&](auto) { return at(0).add(at(1), isa<AddIOp>(op) ? 1 : -1); })
      .Case([&](MulIOp) { return at(0).multiply(at(1)); })
      .Case<DivSIOp, FloorDivSIOp, CeilDivSIOp>(
          [&](auto) { return at(0).divide(at(1)); })
      .Case([&](SelectOp select) {
        return choose(decide(select.getCondition()), /*first=*/1);
      })
      .Case<MinSIOp, MaxSIOp>([&](auto) {
        CmpIPredicate wins =
            isa<MinSIOp>(op) ? CmpIPredicate::sle : CmpIPredicate::sge;
        for (unsigned side : {0, 1})
          if (compare(wins, op->getOperand(side), op->getOperand(1 - side))
                  .value_or(false))
            return Result(at(side));
        return Result();
      })
      .Case([&](affine::AffineApplyOp apply) {
        AffineMap map = apply.getAffineMap();
        auto evaluate = [&](auto &self, AffineExpr expr) -> Result {
          if (auto number = dyn_cast<AffineConstantExpr>(expr))
            return number.getValue();
          if (auto dim = dyn_cast<AffineDimExpr>(expr))
            return at(dim.getPosition());
          if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
            return at(map.getNumDims() + symbol.getPosition());
          auto binary = cast<AffineBinaryOpExpr>(expr);
          Result lhs = self(self, binary.getLHS()),
                 rhs = self(self, binary.getRHS());
          if (!lhs || !rhs || expr.getKind() == AffineExprKind::Mod)
            return std::nullopt;
          return expr.getKind() == AffineExprKind::Add   ? lhs->add(*rhs, 1)
                 : expr.getKind() == AffineExprKind::Mul ? lhs->multiply(*rhs)
                                                         : lhs->divide(*rhs);
        };
        return evaluate(evaluate, map.getResult(0));
      })
      .Default(std::nullopt);
}

Polynomial Extents::get(OpFoldResult number) {
  if (std::optional<int64_t> constant = getConstantIntValue(number))
    return *constant;
  auto value = cast<Value>(number);
  if (!numbers.contains(value)) {
    std::optional<Polynomial> known = compute(value);
    numbers[value] = known ? *known : createSymbol(/*isExtent=*/false);
  }
  return applyAssumptions(numbers.at(value));
}

Extents::Shape Extents::computeShape(Value tensor) {
  auto getAll = [&](ArrayRef<OpFoldResult> sizes) {
    return llvm::map_to_vector<0>(sizes,
                                  [&](OpFoldResult size) { return get(size); });
  };
  llvm::SaveAndRestore deeper(depth, depth + 1);
  if (!tensor.getDefiningOp() || depth > kMaxDepth)
    return {};
  return TypeSwitch<Operation *, Shape>(tensor.getDefiningOp())
      .Case([&](tensor::EmptyOp op) { return getAll(op.getMixedSizes()); })
      .Case([&](tensor::ExpandShapeOp op) {
        return getAll(op.getMixedOutputShape());
      })
      .Case([&](tensor::CollapseShapeOp op) {
        Shape source = getShape(op.getSrc()), shape;
        for (ReassociationIndices group : op.getReassociationIndices())
          shape.push_back(
              multiply(ArrayRef(source).slice(group.front(), group.size())));
        return shape;
      })
      .Case([&](tensor::ExtractSliceOp op) {
        Shape shape;
        for (auto [dim, size] : llvm::enumerate(op.getMixedSizes()))
          if (!op.getDroppedDims()[dim])
            shape.push_back(get(size));
        return shape;
      })
      .Case([&](tensor::ConcatOp op) {
        Shape shape = getShape(op.getInputs().front());
        Polynomial &sum = shape[op.getDim()];
        for (Value input : op.getInputs().drop_front())
          sum = sum.add(getShape(input)[op.getDim()], /*times=*/1)
                    .value_or(createSymbol(/*isExtent=*/true));
        return shape;
      })
      .Case([&](tensor::PadOp op) {
        Shape shape = getShape(op.getSource());
        for (ArrayRef<OpFoldResult> side :
             {op.getMixedLowPad(), op.getMixedHighPad()})
          for (auto [extent, amount] : llvm::zip_equal(shape, side))
            extent = extent.add(get(amount), /*times=*/1)
                         .value_or(createSymbol(/*isExtent=*/true));
        return shape;
      })
      .Case([&](tensor::CastOp op) {
        return op.getSource().getType().hasRank() ? getShape(op.getSource())
                                                  : Shape();
      })
      .Case<ShardOp, HandOverOp, ScanOp, ScatterOp>(
          [&](Operation *op) { return getShape(op->getOperand(0)); })
      .Case([&](SdpaOp op) {
        Shape shape = getShape(op.getQuery());
        shape.truncate(kFeatureDim);
        return shape;
      })
      .Case([&](SdpaBackwardOp op) {
        unsigned result = cast<OpResult>(tensor).getResultNumber();
        return result < kOut ? getShape(op->getOperand(result)) : Shape();
      })
      .Case([&](DestinationStyleOpInterface op) {
        return getShape(op.getTiedOpOperand(cast<OpResult>(tensor))->get());
      })
      .Default(Shape());
}

Extents::Shape Extents::getShape(Value tensor) {
  if (!shapes.contains(tensor)) {
    ArrayRef<int64_t> declared = cast<ShapedType>(tensor.getType()).getShape();
    Shape shape = computeShape(tensor);
    while (shape.size() < declared.size())
      shape.push_back(createSymbol(/*isExtent=*/true));
    for (auto [extent, size] : llvm::zip_equal(shape, declared))
      if (ShapedType::isStatic(size))
        extent = size;
    shapes[tensor] = std::move(shape);
  }
  return llvm::map_to_vector<0>(shapes.at(tensor), [&](const Polynomial &each) {
    return applyAssumptions(each);
  });
}
