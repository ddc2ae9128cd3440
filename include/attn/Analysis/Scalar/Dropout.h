//===- Dropout.h - Which pairs dropout keeps ------------------------------===//
//
// The seed, the batch entry and the head make two keys. One scrambles a query's
// position into a word and the other a key's, and two multiplications mix those
// words. So little of the work is for each pair, whichever way a tile lies.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_ANALYSIS_SCALAR_DROPOUT_H
#define ATTN_ANALYSIS_SCALAR_DROPOUT_H

#include "attn/Support/Expr.h"

namespace mlir::attn {

class DropoutPattern {
public:
  /// Takes i64s, and global indices.
  DropoutPattern(double dropout, Expr seed, Expr batch, Expr head);

  /// Takes i32s.
  Expr keeps(Expr query, Expr key) const;

private:
  double dropout;
  Expr queryKey, keyKey;
};

} // namespace mlir::attn

#endif // ATTN_ANALYSIS_SCALAR_DROPOUT_H
