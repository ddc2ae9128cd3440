//===- Dropout.h - Which pairs dropout keeps ------------------------------===//
//
// A query and a key each have a random odd word, and the upper bits of their
// product decide. So one multiplication is all the work for a pair, whichever
// way a tile lies. A key's word is the same in all heads, which may then share
// a tile.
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

  /// These take and give i32s.
  Expr getQueryWord(Expr query) const;
  Expr getKeyWord(Expr key) const;
  Expr keeps(Expr queryWord, Expr keyWord) const;

private:
  double dropout;
  Expr querySalt, keySalt;
};

} // namespace mlir::attn

#endif // ATTN_ANALYSIS_SCALAR_DROPOUT_H
