//===- Inliner.cpp - The ops of a region inside a kernel ------------------===//

#include "Inliner.h"

#include "E4M3.h"
#include "Elementary.h"
#include "LinearTerms.h"
#include "attn/Analysis/Scalar/Defined.h"
#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "attn/Kernel/Target.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::attn;

Expr Capture::read(ArrayRef<Expr> indices) const {
  ImplicitLocOpBuilder &builder = array.start.address.getBuilder();
  Expr hasElements = Expr::constant(builder, builder.getI1Type(), 1);
  SmallVector<Expr> inside;
  for (auto [index, extent] : llvm::zip_equal(indices, extents)) {
    inside.push_back(clampTo(index, extent - 1));
    hasElements = hasElements & (0 < extent);
  }
  return array.readNearby(inside, hasElements);
}

OperandRange Inliner::getScalarOperands(Operation *op) {
  return op->getOperands().drop_front(isa<tensor::ExtractOp>(op));
}

/// Whether its values are computed in f32, and rounded after each op.
static bool isWidened(Type type) { return isNarrowReal(type) || isE4M3(type); }

Type Inliner::convertType(Type type) {
  if (isWidened(type))
    return Float32Type::get(type.getContext());
  return type.isIndex() ? IntegerType::get(type.getContext(), 64) : type;
}

SmallVector<Expr> Inliner::inlineBody(Block &body,
                                      ArrayRef<Expr> scalars) const {
  return inlineOps(body, scalars,
                   [](Operation *, ArrayRef<Expr>) { return Expr(); });
}

SmallVector<Expr> Inliner::inlineBody(Block &body, ArrayRef<Expr> scalars,
                                      Position query, Position key) const {
  SmallVector<Expr> all(scalars);
  LinearTerms terms(/*mayRound=*/fusesMultiplyAdd);
  // Only a score has an argument before the batch entry and the head.
  if (scalars.size() > 2)
    terms.addVarying(body.getArgument(0));
  for (Position position : {query, key})
    all.push_back(terms.addPosition(body.getArgument(all.size()), position.base,
                                    position.offset));
  return inlineOps(body, all, [&](Operation *op, ArrayRef<Expr> operands) {
    return terms.follow(op, operands);
  });
}

SmallVector<Expr> Inliner::inlineOps(
    Block &body, ArrayRef<Expr> scalars,
    function_ref<Expr(Operation *, ArrayRef<Expr>)> replace) const {
  DenseMap<Value, Expr> values;
  for (auto [argument, scalar] : llvm::zip(body.getArguments(), scalars))
    values[argument] = scalar;
  auto getOperands = [&](Operation *op) {
    return llvm::map_to_vector(getScalarOperands(op),
                               [&](Value value) { return values.at(value); });
  };
  for (Operation &op : body.without_terminator()) {
    SmallVector<Expr> operands = getOperands(&op);
    SmallVector<Expr> results{replace(&op, operands)};
    if (!Value(results.front()))
      results = inlineOp(&op, operands);
    for (auto [result, value] : llvm::zip_equal(op.getResults(), results))
      values[result] = value;
  }
  return getOperands(body.getTerminator());
}

/// These two prepare a number for its way through f32 to a 16-bit float. Where
/// they drop bits that are not all zero, they set the last one that they keep.
/// The number then lies on the same side of every tie as before, so only the
/// last step rounds.
static Expr truncateToOdd(Expr wide) {
  ImplicitLocOpBuilder &builder = wide.getBuilder();
  Expr nearest = wide.to(builder.getF32Type());
  Expr size = wide.apply<math::AbsFOp>(),
       nearestSize = nearest.apply<math::AbsFOp>().to(builder.getF64Type());
  Expr bits = nearest.bitcast(builder.getI32Type());
  return select(size < nearestSize, (bits - 1) | 1,
                select(nearestSize < size, bits | 1, bits))
      .bitcast(builder.getF32Type());
}

static Expr shortenToOdd(Expr integer, bool isSigned) {
  // At least so many bits stay, which is two more than f16 has.
  constexpr int64_t kKept = 13, kExact = 24;
  int64_t width = getElementTypeOrSelf(integer).getIntOrFloatBitWidth();
  if (width <= kExact)
    return integer;
  Expr size = isSigned ? select(integer < 0, integer ^ -1, integer) : integer;
  Expr dropped = integer.like(0);
  for (int64_t bits = kExact; bits < width; bits += kExact - kKept)
    dropped =
        select(equal(size >> bits, 0), dropped,
               integer.like(llvm::maskTrailingOnes<uint64_t>(bits - kKept)));
  return (integer | ((integer & dropped) + dropped)) & (dropped ^ -1);
}

SmallVector<Expr> Inliner::inlineOp(Operation *op, ArrayRef<Expr> given) const {
  Type written = op->getResult(0).getType(), type = convertType(written);
  if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
    auto tensor = cast<BlockArgument>(extract.getTensor());
    size_t first = tensor.getOwner()->getNumArguments() - captures.size();
    return {captures[tensor.getArgNumber() - first].read(given).to(type)};
  }
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    TypedAttr value = constant.getValue();
    if (value.getType().isIndex())
      value = builder.getIntegerAttr(type, cast<IntegerAttr>(value).getInt());
    return {Expr(builder, arith::ConstantOp::create(builder, value)).to(type)};
  }
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op)) {
    bool widens = getElementTypeOrSelf(given[0]).getIntOrFloatBitWidth() <
                  type.getIntOrFloatBitWidth();
    return {widens && isa<arith::IndexCastUIOp>(op) ? given[0].toUnsigned(type)
                                                    : given[0].to(type)};
  }

  SmallVector<Expr> operands(given);
  for (Expr model : given)
    for (Expr &operand : operands)
      operand = broadcastLike(operand, model);
  if (auto cast = dyn_cast<arith::BitcastOp>(op)) {
    Type from = cast.getIn().getType();
    Expr bits = isE4M3(from) ? roundToE4M3(operands[0]) : operands[0].to(from);
    return {isE4M3(written) ? widenE4M3(bits) : bits.bitcast(written).to(type)};
  }
  if (isWidened(written) && isa<arith::SIToFPOp, arith::UIToFPOp>(op))
    operands[0] = shortenToOdd(operands[0], isa<arith::SIToFPOp>(op));
  else if (isWidened(written) && getElementTypeOrSelf(operands[0]).isF64())
    operands[0] = truncateToOdd(operands[0]);
  SmallVector<Expr> results = inlineWidened(op, operands);
  if (isWidened(written))
    for (Expr &result : results)
      result = isE4M3(written) ? widenE4M3(roundToE4M3(result))
                               : result.to(written).to(type);
  return results;
}

SmallVector<Expr> Inliner::inlineWidened(Operation *op,
                                         ArrayRef<Expr> operands) const {
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return {operands[0].to(convertType(op->getResult(0).getType()))};
  if (isa<math::SincosOp>(op))
    return {callLibrary("sin", operands), callLibrary("cos", operands)};
  if (Expr result = inlineFunction(op, operands); Value(result))
    return {result};
  return inlineInstruction(op, SmallVector<Expr>(operands));
}

Expr Inliner::inlineFunction(Operation *op, ArrayRef<Expr> operands) const {
  using namespace math;
  Expr x = operands[0];
  auto getSize = [&] { return x.apply<AbsFOp>(); };
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return TypeSwitch<Operation *, Expr>(op)
      .Case([&](Exp2Op) { return workgroup.exp2OfAny(x); })
      .Case(
          [&](ExpOp) { return workgroup.exp2OfAny(x * llvm::numbers::log2e); })
      .Case([&](TanhOp) { return workgroup.tanh(x); })
      .Case([&](ErfOp) {
        // A CPU's library takes a lane at a time, and GELU needs many.
        return workgroup.getLaneCount() > 1 && getElementTypeOrSelf(x).isF32()
                   ? polynomialErf(x)
                   : callLibrary("erf", x);
      })
      .Case([&](PowFOp) { return callLibrary("pow", operands); })
      .Case([&](FPowIOp) {
        // As a float, a large exponent would lose its parity.
        Expr size = callLibrary(
            "pow", {getSize(), operands[1].to(getElementTypeOrSelf(x))});
        return select(equal(operands[1] & 1, 0), size,
                      size.apply<CopySignOp>(Value(x)));
      })
      .Case([&](arith::RemFOp) { return callLibrary("fmod", operands); })
      .Case<AcosOp, AcoshOp, AsinOp, AsinhOp, AtanOp, Atan2Op, AtanhOp, CbrtOp,
            CosOp, CoshOp, ErfcOp, ExpM1Op, LogOp, Log10Op, Log1pOp, Log2Op,
            SinOp, SinhOp, TanOp>([&](auto) {
        return callLibrary(op->getName().stripDialect(), operands);
      })
      .Case([&](ClampFOp) {
        return select(x < operands[1], operands[1],
                      select(operands[2] < x, operands[2], x));
      })
      .Case([&](IsNaNOp) { return equal(x, x) ^ 1; })
      .Case([&](IsInfOp) { return equal(getSize(), kInfinity); })
      .Case([&](IsFiniteOp) { return getSize() < kInfinity; })
      .Case([&](IsNormalOp) {
        auto type = cast<FloatType>(op->getOperand(0).getType());
        double least = APFloat::getSmallestNormalized(type.getFloatSemantics())
                           .convertToDouble();
        return (least <= getSize()) & (getSize() < kInfinity);
      })
      .Default(Expr());
}

SmallVector<Expr> Inliner::inlineInstruction(Operation *op,
                                             SmallVector<Expr> operands) const {
  makeDefined(op, operands);
  // Flags that promise something of the operands are dropped.
  OperationState state(op->getLoc(), op->getName());
  state.addOperands(llvm::to_vector_of<Value>(operands));
  auto vector = dyn_cast<VectorType>(operands[0].getType());
  for (Type type : llvm::map_range(op->getResultTypes(), convertType))
    state.addTypes(vector ? vector.clone(type) : type);
  if (isa<arith::CmpIOp, arith::CmpFOp>(op))
    state.addAttribute("predicate", op->getAttr("predicate"));
  if (fusesMultiplyAdd && isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op))
    state.addAttribute("fastmath", builder.getAttr<arith::FastMathFlagsAttr>(
                                       arith::FastMathFlags::contract));

  return llvm::map_to_vector(builder.create(state)->getResults(),
                             [&](Value value) {
                               Expr result(builder, value);
                               return isa<arith::FPToSIOp, arith::FPToUIOp>(op)
                                          ? result.apply<LLVM::FreezeOp>()
                                          : result;
                             });
}

Expr Inliner::callLibrary(StringRef name, ArrayRef<Expr> operands) const {
  Type type = operands[0].getType();
  if (auto vector = dyn_cast<VectorType>(type)) {
    auto lanes = llvm::map_to_vector(
        llvm::seq(vector.getNumElements()), [&](int64_t lane) -> Value {
          return callLibrary(name, llvm::map_to_vector(operands, [&](Expr all) {
                               return all.getLane(lane);
                             }));
        });
    return {builder, vector::FromElementsOp::create(builder, vector, lanes)};
  }
  StringAttr callee = builder.getStringAttr(kMathLibraryPrefix + name +
                                            (type.isF32() ? "f" : ""));
  return {builder, LLVM::CallOp::create(builder, type, callee,
                                        llvm::to_vector_of<Value>(operands))
                       .getResult()};
}
