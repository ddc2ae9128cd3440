//===- Control.h - Loops and branches over Exprs --------------------------===//

#ifndef ATTN_SUPPORT_CONTROL_H
#define ATTN_SUPPORT_CONTROL_H

#include "attn/Support/Expr.h"

namespace mlir::attn {

/// Lists of variables that a loop body assigns to.
using Carried = SmallVector<SmallVectorImpl<Expr> *>;

/// Emits `for (i = begin; i < end; ++i) body(i)`. Inside the body and after the
/// loop, the `carried` variables hold what they would in C++.
void loop(Expr begin, Expr end, const Carried &carried,
          function_ref<void(Expr)> body);

inline void loop(Expr begin, Expr end, function_ref<void(Expr)> body) {
  loop(begin, end, {}, body);
}

/// Emits `if (condition) body()`.
void when(Expr condition, const Carried &carried, function_ref<void()> body);

inline void when(Expr condition, function_ref<void()> body) {
  when(condition, {}, body);
}

/// Emits `if (condition) ifTrue(); else ifFalse();`.
void branch(Expr condition, const Carried &carried, function_ref<void()> ifTrue,
            function_ref<void()> ifFalse);

inline void branch(Expr condition, function_ref<void()> ifTrue,
                   function_ref<void()> ifFalse) {
  branch(condition, {}, ifTrue, ifFalse);
}

/// Emits `do ... while (...)`, where `body` returns the condition.
void repeat(ImplicitLocOpBuilder &builder, const Carried &carried,
            function_ref<Expr()> body);

} // namespace mlir::attn

#endif // ATTN_SUPPORT_CONTROL_H
