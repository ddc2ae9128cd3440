//===- Documents.h - What formulas ask about a call's documents -----------===//

#ifndef ATTN_DIALECT_ATTN_IR_DOCUMENTS_H
#define ATTN_DIALECT_ATTN_IR_DOCUMENTS_H

#include "attn/Dialect/Attn/IR/Intervals.h"

namespace mlir::attn {

/// With `Expr` these emit the ops `attn.balanced_part` and
/// `attn.document_span`, and with numbers they give those ops' answers.
template <typename Int>
struct Documents {
  /// A begin and an end.
  using Span = std::pair<Int, Int>;

  std::function<Intervals<Int>(Int extent, int64_t parts, Int index)> getPart;
  std::function<Span(Int position, Span entries, Int length)> findSpan;
};

/// Those of the call that runs the code.
Documents<Expr> getCallDocuments();

/// Those that `function` states as typical.
Documents<int64_t> getTypicalDocuments(Operation *function);

} // namespace mlir::attn

#endif // ATTN_DIALECT_ATTN_IR_DOCUMENTS_H
