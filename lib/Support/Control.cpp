//===- Control.cpp - Loops and branches over Exprs ------------------------===//

#include "attn/Support/Control.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::attn;

static SmallVector<Value> read(const Carried &carried) {
  SmallVector<Value> values;
  for (SmallVectorImpl<Expr> *variables : carried)
    llvm::append_range(values, *variables);
  return values;
}

static void assign(const Carried &carried, ValueRange values) {
  auto next = values.begin();
  for (SmallVectorImpl<Expr> *variables : carried)
    for (Expr &variable : *variables)
      variable = {variable.getBuilder(), *next++};
}

void attn::loop(Expr begin, Expr end, const Carried &carried,
                function_ref<void(Expr)> body) {
  ImplicitLocOpBuilder &builder = begin.getBuilder();
  auto op = scf::ForOp::create(
      builder, begin, end, begin.like(1), read(carried),
      [&](OpBuilder &, Location, Value index, ValueRange values) {
        assign(carried, values);
        body({builder, index});
        scf::YieldOp::create(builder, read(carried));
      });
  assign(carried, op.getResults());
}

void attn::branch(Expr condition, const Carried &carried,
                  function_ref<void()> ifTrue, function_ref<void()> ifFalse) {
  if (matchPattern(condition, m_One()))
    return ifTrue();
  if (matchPattern(condition, m_Zero()))
    return ifFalse();
  ImplicitLocOpBuilder &builder = condition.getBuilder();
  SmallVector<Value> before = read(carried);
  auto emitArm = [&](function_ref<void()> arm) {
    return [&, arm](OpBuilder &, Location) {
      assign(carried, before);
      arm();
      scf::YieldOp::create(builder, read(carried));
    };
  };
  auto op =
      scf::IfOp::create(builder, condition, emitArm(ifTrue), emitArm(ifFalse));
  assign(carried, op.getResults());
}

void attn::when(Expr condition, const Carried &carried,
                function_ref<void()> body) {
  branch(condition, carried, body, [] {});
}

void attn::repeat(ImplicitLocOpBuilder &builder, const Carried &carried,
                  function_ref<Expr()> body) {
  SmallVector<Value> initial = read(carried);
  auto op = scf::WhileOp::create(
      builder, ValueRange(initial).getTypes(), initial,
      [&](OpBuilder &, Location, ValueRange values) {
        assign(carried, values);
        Expr goesOn = body();
        scf::ConditionOp::create(builder, goesOn, read(carried));
      },
      [&](OpBuilder &, Location, ValueRange values) {
        scf::YieldOp::create(builder, values);
      });
  assign(carried, op.getResults());
}
