//===- Expr.h - Arithmetic on numbers and SSA values ----------------------===//
//
// `Expr` makes C++ operators emit `arith` ops, so a formula is written once as
// a template over `Int`. With `int64_t` it computes, and can be tested against
// brute force; with `Expr` it generates code:
//
//   template <typename Int> Int clamp(Int x, Int n) { return min(max(x, 0), n);
//   }
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SUPPORT_EXPR_H
#define ATTN_SUPPORT_EXPR_H

#include "mlir/IR/Builders.h"

#include <concepts>

namespace mlir::attn {

/// An integer, index or floating-point value, or a vector of them. Ops go to
/// the builder's current insertion point and are folded on the way.
class Expr {
public:
  Expr() = default;
  Expr(ImplicitLocOpBuilder &builder, Value value)
      : builder(&builder), value(value) {}

  static Expr constant(ImplicitLocOpBuilder &builder, Type type, int64_t value);
  static Expr real(ImplicitLocOpBuilder &builder, Type type, double value);

  operator Value() const { return value; }
  Type getType() const { return value.getType(); }
  ImplicitLocOpBuilder &getBuilder() const { return *builder; }

  /// A constant of this value's type.
  Expr like(std::integral auto number) const {
    return constant(*builder, getType(), number);
  }
  Expr like(double number) const { return real(*builder, getType(), number); }

  /// Converts to another element type, keeping the shape. Integers are signed.
  Expr to(Type element) const;
  /// Widens an integer with zeros.
  Expr toUnsigned(Type element) const;
  Expr bitcast(Type element) const;
  Expr getLane(int64_t index) const;
  /// Of an i1, or a vector of them.
  Expr inAnyLane() const;

  /// Emits `Op` on this value and `others`.
  template <typename Op, typename... Args>
  Expr apply(Args... others) const {
    return {*builder, builder->createOrFold<Op>(value, others...)};
  }

private:
  ImplicitLocOpBuilder *builder = nullptr;
  Value value;
};

// A C++ number takes the type of the other operand, and a scalar is broadcast
// to a vector.
#define ATTN_EXPR_BINARY(name)                                                 \
  Expr name(Expr lhs, Expr rhs);                                               \
  template <typename T>                                                        \
    requires std::is_arithmetic_v<T>                                           \
  Expr name(Expr lhs, T rhs) {                                                 \
    return name(lhs, lhs.like(rhs));                                           \
  }                                                                            \
  template <typename T>                                                        \
    requires std::is_arithmetic_v<T>                                           \
  Expr name(T lhs, Expr rhs) {                                                 \
    return name(rhs.like(lhs), rhs);                                           \
  }

ATTN_EXPR_BINARY(operator+)
ATTN_EXPR_BINARY(operator-)
ATTN_EXPR_BINARY(operator*)
/// Integer operands of `/`, `%` and `>>` must not be negative.
ATTN_EXPR_BINARY(operator/)
ATTN_EXPR_BINARY(operator%)
ATTN_EXPR_BINARY(operator>>)
ATTN_EXPR_BINARY(operator<<)
ATTN_EXPR_BINARY(operator&)
ATTN_EXPR_BINARY(operator|)
ATTN_EXPR_BINARY(operator^)
ATTN_EXPR_BINARY(operator<)
ATTN_EXPR_BINARY(operator<=)
ATTN_EXPR_BINARY(equal)
/// These ignore a NaN on the right. The left operand must not be NaN.
ATTN_EXPR_BINARY(min)
ATTN_EXPR_BINARY(max)
/// This passes on a NaN on the left. The right operand must not be NaN.
ATTN_EXPR_BINARY(minOrNaN)
#undef ATTN_EXPR_BINARY

Expr select(Expr condition, Expr ifTrue, Expr ifFalse);
/// `a * b + c`, rounded once where the hardware can.
Expr multiplyAdd(Expr a, Expr b, Expr c);
Expr broadcast(Expr value, ArrayRef<int64_t> shape);
/// Makes `value` a vector if `model` is one.
Expr broadcastLike(Expr value, Expr model);

/// `table[index]`. The table becomes a constant of the enclosing module.
Expr lookup(ArrayRef<int64_t> table, Expr index);

inline int64_t min(int64_t a, int64_t b) { return std::min(a, b); }
inline int64_t max(int64_t a, int64_t b) { return std::max(a, b); }
inline bool equal(int64_t a, int64_t b) { return a == b; }
inline int64_t select(bool condition, int64_t ifTrue, int64_t ifFalse) {
  return condition ? ifTrue : ifFalse;
}
inline int64_t lookup(ArrayRef<int64_t> table, int64_t index) {
  return table[index];
}

/// `number` in the representation of `model`.
inline int64_t constantLike(int64_t model, int64_t number) { return number; }
inline Expr constantLike(Expr model, int64_t number) {
  return model.like(number);
}

template <typename Int, typename Divisor>
Int divideUp(Int n, Divisor divisor) {
  return (n + (divisor - 1)) / divisor;
}

template <typename Int, typename Limit>
Int clampTo(Int x, Limit limit) {
  return min(max(x, 0), limit);
}

} // namespace mlir::attn

#endif // ATTN_SUPPORT_EXPR_H
