//===- Explain.h - The reports of `attn-compile --explain` ----------------===//

#ifndef ATTN_EXPLAIN_EXPLAIN_H
#define ATTN_EXPLAIN_EXPLAIN_H

#include "attn/Dialect/Attn/Transforms/Explanation.h"

namespace mlir::attn {

void printText(const Explanation &explanation, raw_ostream &os);

/// The fields are described in docs/explain.md.
void printJson(const Explanation &explanation, raw_ostream &os);

/// One page, without scripts, that loads nothing else.
void printHtml(const Explanation &explanation, raw_ostream &os);

} // namespace mlir::attn

#endif // ATTN_EXPLAIN_EXPLAIN_H
