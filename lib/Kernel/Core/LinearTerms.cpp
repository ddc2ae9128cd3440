//===- LinearTerms.cpp - Values that step evenly across a tile ------------===//

#include "LinearTerms.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::attn;

Expr LinearTerms::Term::evaluate() const {
  if (offset == 0)
    return base;
  return step ? multiplyAdd(broadcastLike(*step, base), base.like(offset), base)
              : base + offset;
}

Expr LinearTerms::addPosition(Value argument, Expr base, int64_t offset) {
  varying.insert(argument);
  return (terms[argument] = {base, offset, /*isPosition=*/true}).evaluate();
}

std::optional<LinearTerms::Term>
LinearTerms::derive(Operation *op, ArrayRef<Expr> operands) const {
  auto find = [&](unsigned index) -> const Term * {
    auto found = terms.find(op->getOperand(index));
    return found == terms.end() ? nullptr : &found->second;
  };
  if (op->getNumOperands() == 0)
    return std::nullopt;
  const Term *left = find(0), *right = find(op->getNumOperands() - 1);
  Type type = op->getResult(0).getType();
  if (type.isIndex())
    type = IntegerType::get(type.getContext(), 64);

  // No integer here wraps round, so its base may be converted by itself.
  if (isa<arith::SubIOp>(op) && left && right && left->isPosition &&
      right->isPosition)
    return Term{left->base - right->base, left->offset - right->offset};
  bool isExact = isa<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp>(op) &&
                 type.getIntOrFloatBitWidth() >= 32;
  if (left && isExact)
    return Term{left->base.to(type), left->offset, left->isPosition};
  if (!mayRound || !(type.isF32() || type.isF64()))
    return std::nullopt;

  if (left && isa<arith::SIToFPOp>(op))
    return Term{left->base.to(type), left->offset};
  if (!isa<arith::MulFOp>(op) || !(left || right) ||
      varying.contains(op->getOperand(left ? 1 : 0)))
    return std::nullopt;
  const Term &term = left ? *left : *right;
  Expr factor = operands[left ? 1 : 0];
  return Term{term.base * factor, term.offset, /*isPosition=*/false,
              term.step ? *term.step * factor : factor};
}

/// A stepped float is off by a rounding, also where it should be exactly 0.
/// That is harmless in a term of the score, but not under a root or a
/// comparison.
static bool isOnlyAddedUp(Value term) {
  SetVector<Operation *> users(term.user_begin(), term.user_end());
  for (size_t index = 0; index < users.size(); ++index) {
    Operation *user = users[index];
    if (!user->hasTrait<OpTrait::IsTerminator>() &&
        !isa<arith::AddFOp, arith::SubFOp>(user))
      return false;
    users.insert_range(user->getUsers());
  }
  return true;
}

Expr LinearTerms::follow(Operation *op, ArrayRef<Expr> operands) {
  if (llvm::any_of(op->getOperands(),
                   [&](Value operand) { return varying.contains(operand); }))
    varying.insert_range(op->getResults());
  std::optional<Term> term = derive(op, operands);
  if (!term)
    return {};
  Value result = op->getResult(0);
  terms[result] = *term;
  return isa<FloatType>(result.getType()) && !isOnlyAddedUp(result)
             ? Expr()
             : term->evaluate();
}
