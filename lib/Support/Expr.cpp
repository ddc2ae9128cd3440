//===- Expr.cpp - Arithmetic on SSA values --------------------------------===//

#include "attn/Support/Expr.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

static bool isReal(Type type) {
  return isa<FloatType>(getElementTypeOrSelf(type));
}

static Type withElement(Type type, Type element) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? Type(vector.clone(element)) : element;
}

static Expr splat(ImplicitLocOpBuilder &builder, Type type, TypedAttr element) {
  if (auto vector = dyn_cast<VectorType>(type))
    element = SplatElementsAttr::get(vector, element);
  return {builder, arith::ConstantOp::create(builder, element)};
}

Expr Expr::constant(ImplicitLocOpBuilder &builder, Type type, int64_t value) {
  if (isReal(type))
    return real(builder, type, value);
  return splat(builder, type,
               builder.getIntegerAttr(getElementTypeOrSelf(type), value));
}

Expr Expr::real(ImplicitLocOpBuilder &builder, Type type, double value) {
  return splat(builder, type,
               builder.getFloatAttr(getElementTypeOrSelf(type), value));
}

template <typename Op>
static Expr convert(Expr value, Type element) {
  ImplicitLocOpBuilder &builder = value.getBuilder();
  return {builder, builder.createOrFold<Op>(
                       withElement(value.getType(), element), Value(value))};
}

Expr Expr::to(Type element) const {
  Type from = getElementTypeOrSelf(getType());
  if (from == element)
    return *this;
  if ((from.isIndex() && isReal(element)) ||
      (isReal(from) && element.isIndex()))
    return to(builder->getI64Type()).to(element);
  if (from.isIndex() || element.isIndex())
    return convert<arith::IndexCastOp>(*this, element);
  if (isReal(from) != isReal(element))
    return isReal(from) ? convert<arith::FPToSIOp>(*this, element)
                        : convert<arith::SIToFPOp>(*this, element);
  bool widens = from.getIntOrFloatBitWidth() < element.getIntOrFloatBitWidth();
  if (isReal(from))
    return widens ? convert<arith::ExtFOp>(*this, element)
                  : convert<arith::TruncFOp>(*this, element);
  return widens ? convert<arith::ExtSIOp>(*this, element)
                : convert<arith::TruncIOp>(*this, element);
}

Expr Expr::toUnsigned(Type element) const {
  return convert<arith::ExtUIOp>(*this, element);
}

Expr Expr::bitcast(Type element) const {
  return convert<arith::BitcastOp>(*this, element);
}

Expr Expr::getLane(int64_t index) const {
  return apply<vector::ExtractOp>(index);
}

Expr Expr::inAnyLane() const {
  if (!isa<VectorType>(getType()))
    return *this;
  return {*builder, vector::ReductionOp::create(
                        *builder, vector::CombiningKind::OR, value)};
}

Expr attn::broadcast(Expr value, ArrayRef<int64_t> shape) {
  if (isa<VectorType>(value.getType()))
    return value;
  ImplicitLocOpBuilder &builder = value.getBuilder();
  return {builder, builder.createOrFold<vector::BroadcastOp>(
                       VectorType::get(shape, value.getType()), value)};
}

Expr attn::broadcastLike(Expr value, Expr model) {
  auto vector = dyn_cast<VectorType>(model.getType());
  return vector ? broadcast(value, vector.getShape()) : value;
}

static void matchShapes(std::initializer_list<Expr *> operands) {
  for (Expr *model : operands)
    for (Expr *operand : operands)
      *operand = broadcastLike(*operand, *model);
}

template <typename IntegerOp, typename RealOp = IntegerOp>
static Expr binary(Expr lhs, Expr rhs) {
  matchShapes({&lhs, &rhs});
  return isReal(lhs.getType()) ? lhs.apply<RealOp>(Value(rhs))
                               : lhs.apply<IntegerOp>(Value(rhs));
}

static Expr compare(arith::CmpIPredicate onIntegers,
                    arith::CmpFPredicate onReals, Expr lhs, Expr rhs) {
  matchShapes({&lhs, &rhs});
  ImplicitLocOpBuilder &builder = lhs.getBuilder();
  if (isReal(lhs.getType()))
    return {builder, builder.createOrFold<arith::CmpFOp>(onReals, lhs, rhs)};
  return {builder, builder.createOrFold<arith::CmpIOp>(onIntegers, lhs, rhs)};
}

/// x86 has one instruction for a comparison with its selection, but takes
/// several for a minimum or maximum that treats a NaN alike on both sides.
static bool prefersSelect(Expr value) {
  return isa<VectorType>(value.getType()) && isReal(value.getType());
}

namespace mlir::attn {
using namespace arith;

Expr operator+(Expr a, Expr b) { return binary<AddIOp, AddFOp>(a, b); }
Expr operator-(Expr a, Expr b) { return binary<SubIOp, SubFOp>(a, b); }
Expr operator*(Expr a, Expr b) { return binary<MulIOp, MulFOp>(a, b); }
Expr operator/(Expr a, Expr b) { return binary<DivUIOp, DivFOp>(a, b); }
Expr operator%(Expr a, Expr b) { return binary<RemUIOp>(a, b); }
Expr operator>>(Expr a, Expr b) { return binary<ShRUIOp>(a, b); }
Expr operator<<(Expr a, Expr b) { return binary<ShLIOp>(a, b); }
Expr operator&(Expr a, Expr b) { return binary<AndIOp>(a, b); }
Expr operator|(Expr a, Expr b) { return binary<OrIOp>(a, b); }
Expr operator^(Expr a, Expr b) { return binary<XOrIOp>(a, b); }
Expr min(Expr a, Expr b) { return binary<MinSIOp, MinNumFOp>(a, b); }

Expr minOrNaN(Expr a, Expr b) {
  return prefersSelect(a) ? select(b < a, b, a)
                          : binary<MinSIOp, MinimumFOp>(a, b);
}
Expr max(Expr a, Expr b) {
  return prefersSelect(a) ? select(a < b, b, a)
                          : binary<MaxSIOp, MaxNumFOp>(a, b);
}

Expr operator<(Expr a, Expr b) {
  return compare(CmpIPredicate::slt, CmpFPredicate::OLT, a, b);
}
Expr operator<=(Expr a, Expr b) {
  return compare(CmpIPredicate::sle, CmpFPredicate::OLE, a, b);
}
Expr equal(Expr a, Expr b) {
  return compare(CmpIPredicate::eq, CmpFPredicate::OEQ, a, b);
}

} // namespace mlir::attn

Expr attn::select(Expr condition, Expr ifTrue, Expr ifFalse) {
  matchShapes({&condition, &ifTrue, &ifFalse});
  return condition.apply<arith::SelectOp>(Value(ifTrue), Value(ifFalse));
}

Expr attn::multiplyAdd(Expr a, Expr b, Expr c) {
  matchShapes({&a, &b, &c});
  if (isa<VectorType>(a.getType()))
    return a.apply<vector::FMAOp>(Value(b), Value(c));
  return a.apply<LLVM::FMulAddOp>(Value(b), Value(c));
}

Expr attn::lookup(ArrayRef<int64_t> table, Expr index) {
  ImplicitLocOpBuilder &builder = index.getBuilder();
  Operation *user = builder.getInsertionBlock()->getParentOp();
  auto module = isa<ModuleOp>(user) ? cast<ModuleOp>(user)
                                    : user->getParentOfType<ModuleOp>();
  auto type = MemRefType::get(table.size(), builder.getI64Type());
  Attribute values = builder.getI64TensorAttr(table);

  auto globals = module.getOps<memref::GlobalOp>();
  auto known = llvm::find_if(globals, [&](memref::GlobalOp global) {
    return global.getConstant() && global.getInitialValueAttr() == values;
  });
  memref::GlobalOp global = known == globals.end() ? nullptr : *known;
  if (!global) {
    OpBuilder detached(builder.getContext());
    global = memref::GlobalOp::create(
        detached, builder.getLoc(), "table", builder.getStringAttr("private"),
        type, values, /*constant=*/true, /*alignment=*/nullptr);
    SymbolTable(module).insert(global, module.getBody()->begin());
  }
  Value buffer = memref::GetGlobalOp::create(builder, type, global.getName());
  Value position = index.to(builder.getIndexType());
  return Expr(builder, memref::LoadOp::create(builder, buffer, position))
      .to(index.getType());
}
