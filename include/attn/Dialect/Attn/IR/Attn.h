//===- Attn.h - The attn dialect ------------------------------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_ATTN_H
#define ATTN_DIALECT_ATTN_IR_ATTN_H

#include "attn/Dialect/Attn/IR/Clauses.h"
#include "attn/Dialect/Attn/IR/ShardingRule.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include <cmath>

namespace mlir::attn {

/// The dimensions of Q, K, V and attention's results.
enum AttentionDim : unsigned { kBatchDim, kHeadDim, kRowDim, kFeatureDim };

/// The first operands of attention, and then what only the backward pass takes
/// and gives.
enum AttentionTensor : unsigned {
  kQuery,
  kKey,
  kValue,
  kOut,
  kLse,
  kOutGradient,
  kQueryGradient,
  kKeyGradient,
  kValueGradient
};

/// Of dilated attention: every `rate`-th position within each segment.
struct Branch {
  int64_t segment, rate;

  bool operator==(const Branch &) const = default;
};

inline llvm::hash_code
hash_value(Branch branch) { // NOLINT(readability-identifier-naming)
  return llvm::hash_combine(branch.segment, branch.rate);
}

inline Block *getBodyOrNull(MutableArrayRef<Region> bodies, size_t index) {
  return index < bodies.size() && !bodies[index].empty()
             ? &bodies[index].front()
             : nullptr;
}

LogicalResult verifyNoStrayAttributes(Operation *op);

/// Refuses an unknown attribute unless its name has a dialect's prefix. MLIR
/// would keep a misspelt `mask` as a discardable attribute, without effect.
template <typename Op>
struct NoStrayAttributes : OpTrait::TraitBase<Op, NoStrayAttributes> {
  static LogicalResult verifyTrait(Operation *op) {
    return verifyNoStrayAttributes(op);
  }
};

/// Refuses an attribute in `root` that looks like one of this dialect's, but
/// lacks its prefix. MLIR shows a dialect only the attributes that have it.
LogicalResult checkAttributeSpelling(Operation *root);

} // namespace mlir::attn

#include "attn/Dialect/Attn/IR/AttnDialect.h.inc"
#include "attn/Dialect/Attn/IR/AttnEnums.h.inc"

#define GET_TYPEDEF_CLASSES
#include "attn/Dialect/Attn/IR/AttnTypes.h.inc"

#define GET_ATTRDEF_CLASSES
#include "attn/Dialect/Attn/IR/AttnAttrs.h.inc"

#include "attn/Dialect/Attn/IR/AttentionInterfaces.h.inc"
#include "attn/Dialect/Attn/IR/AttnInterfaces.h.inc"

#define GET_OP_CLASSES
#include "attn/Dialect/Attn/IR/AttnOps.h.inc"

namespace mlir::attn {

/// Of a tensor or a memref. It may be dynamic.
inline int64_t getExtent(Value shaped, AttentionDim dim) {
  return cast<ShapedType>(shaped.getType()).getDimSize(dim);
}

/// The type of scores, accumulators and `lse` for attention on `element`s.
FloatType getScoreType(Type element);

/// The size of an element in device memory.
inline int64_t getByteWidth(Type element) {
  return element.isIndex()
             ? sizeof(int64_t)
             : llvm::divideCeil(element.getIntOrFloatBitWidth(), 8);
}

/// A partial softmax has its stack in front of the dimensions of `out`.
constexpr int64_t kPartialRank = 5;

/// The columns of its rows. The accumulator starts at the row alignment of
/// every target.
constexpr int64_t kReferenceColumn = 0, kSumColumn = 1, kAccumulatorColumn = 4;

inline int64_t getPartialColumns(int64_t valueSize) {
  return llvm::alignTo(kAccumulatorColumn + valueSize, kAccumulatorColumn);
}

/// See `attn.local_statistics` and `attn.local_sdpa_terms`.
constexpr int64_t kStatisticColumns = 4;
constexpr int64_t kSumRowStep = 16, kSumColumnStep = 32;

/// Whether a local op keeps what a destination holds, in part or as a term.
bool readsDestination(OpOperand &destination);

/// The result that may have the buffer of a function's argument.
std::optional<unsigned> getAliasedResult(Operation *function,
                                         unsigned argument);

/// The number of the argument that has `attn.documents`.
std::optional<unsigned> findDocumentsArgument(Operation *function);

} // namespace mlir::attn

#endif // ATTN_DIALECT_ATTN_IR_ATTN_H
