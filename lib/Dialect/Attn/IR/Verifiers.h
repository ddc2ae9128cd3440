//===- Verifiers.h - Checks that several verifiers share ------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_IR_VERIFIERS_H
#define ATTN_LIB_DIALECT_ATTN_IR_VERIFIERS_H

#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "attn/Dialect/Attn/IR/Variant.h"

namespace mlir::attn {

using EmitErrorFn = function_ref<InFlightDiagnostic()>;

LogicalResult verifyPositiveUpTo(EmitErrorFn emitError, const Twine &subject,
                                 int64_t value, int64_t limit);

/// `properties` is what generic syntax has between `<` and `>`.
LogicalResult verifyPropertyNames(EmitErrorFn emitError, Attribute properties,
                                  ArrayRef<StringRef> known);

LogicalResult verifyDistinctAxes(EmitErrorFn emitError,
                                 ArrayRef<StringAttr> axes);

/// Rule S1 for `user`. A null `mesh` stands for that of the module.
LogicalResult verifyMeshAxes(EmitErrorFn emitError, Operation *user,
                             FlatSymbolRefAttr mesh, ArrayRef<StringAttr> axes);

/// Rules S1 and S6.
LogicalResult verifySplit(EmitErrorFn emitError, Operation *user,
                          FlatSymbolRefAttr mesh, SplitAttr split);

/// Rule S7. `stage` may be null.
LogicalResult verifyStage(EmitErrorFn emitError, Operation *user,
                          StageAttr stage);

/// Rules S1, S3, S6 and S7 for a sharding of a value of `type`.
LogicalResult verifySharding(EmitErrorFn emitError, Operation *user,
                             Attribute sharding, Type type);

bool isForward(Operation *op);

/// Rules A1 to A3, A6 and A7 for Q, K, V, out, lse, dout, dQ, dK and dV.
/// All but Q may be null or left out. With `wideGradients`, the last
/// three may have the elements of lse.
LogicalResult verifyAttention(Operation *op, ArrayRef<Value> tensors,
                              FloatAttr scale, bool wideGradients = false);

/// `mask` may be null.
LogicalResult verifyLocalMask(Operation *op, MaskAttr mask);

/// What `Clauses` relies on. It comes before any other check of them.
LogicalResult verifyClauseNames(Operation *op, ValueRange operands,
                                ArrayAttr names, ArrayRef<Clause> refused);

/// Rule A11 for one operand, and with A12's seed and A15 for all. Q and K are
/// verified. Without K, a clause may have any number of keys.
LogicalResult verifyClause(Operation *op, Clause clause, Value operand,
                           Value query, Value key, const Clauses &all = {});
LogicalResult verifyClauses(Operation *op, const Variant &variant, Value query,
                            Value key);

/// Rules A16 and A17, and A2's scales. The clauses are verified.
LogicalResult verifyStorage(AttentionOpInterface op);

/// Rules A12 and A14, on the op that has the attributes and the regions.
LogicalResult verifyOwnVariant(Operation *op, const Variant &variant);

/// Rule A13.
LogicalResult verifySignatures(Operation *op, const Variant &variant,
                               Value query);

/// `later` are the tensors of `verifyAttention` after V.
LogicalResult verifyLocalAttention(LocalAttentionOpInterface op,
                                   ArrayRef<Value> later,
                                   ArrayRef<Clause> refused);

/// For an op that takes `out`, `lse` and `dout`, but no keys.
template <typename Op>
LogicalResult verifyOutputs(Op op) {
  // `out` meets the rules of Q.
  Value out = op.getOut();
  return failure(
      failed(verifyClauseNames(
          op, op.getClauseOperands(), op.getClauseNamesAttr(),
          {Clause::Bias, Clause::Allow, Clause::Documents, Clause::QueryOffsets,
           Clause::KeyOffsets, Clause::KeyLengths, Clause::KeyBlocks,
           Clause::Seed, Clause::Scale, Clause::Capture, Clause::Variant})) ||
      failed(verifyAttention(
          op, {out, nullptr, nullptr, out, op.getLse(), op.getDout()},
          /*scale=*/nullptr)) ||
      failed(
          verifyClauses(op, Variant(op.getClauses()), out, /*key=*/nullptr)));
}

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_IR_VERIFIERS_H
