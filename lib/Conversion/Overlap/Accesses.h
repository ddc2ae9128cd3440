//===- Accesses.h - Which ops may change places with a transfer -----------===//

#ifndef ATTN_LIB_CONVERSION_OVERLAP_ACCESSES_H
#define ATTN_LIB_CONVERSION_OVERLAP_ACCESSES_H

#include "attn/Dialect/Runtime/Runtime.h"

namespace mlir::attn {

/// The buffers that an op touches, in its regions too. An `attn_rt.await` or
/// `attn_rt.advance` touches those of its starts.
class Accesses {
public:
  explicit Accesses(Operation *op);

  /// Whether one writes what the other touches.
  bool conflictsWith(const Accesses &other) const;
  bool touches(Value buffer) const;

private:
  void add(Operation *op);

  SmallVector<Value> read, written;
};

/// Whether `op` only computes numbers, sets or views, or allocates.
bool isBookkeeping(Operation *op);

/// Whether it holds a product or attention, behind which a transfer can hide.
bool isLong(Operation *op);

/// Whether other ranks take part.
inline bool communicates(ExchangeOp op) { return !op.getAxes().empty(); }

/// Emits a start that does what `op` does. `flags` may be null.
rt::StartExchangeOp createStart(OpBuilder &builder, ExchangeOp op, Value flags);

} // namespace mlir::attn

#endif // ATTN_LIB_CONVERSION_OVERLAP_ACCESSES_H
