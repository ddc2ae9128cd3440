//===- Tracer.h - One element of a tensor, as a scalar expression ---------===//
//
// Exporters spread a mask or a softmax over many ops, in many ways. All of them
// come to the same few scalar ops for the element at (b, h, i, j), and those
// are what the pass matches.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_TRACER_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_TRACER_H

#include "Coordinates.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::attn {

/// An operand of `op`, given what each loop of `op` runs along. Nothing if its
/// map is more than a choice of loops.
std::optional<Indexed> getOperandElement(linalg::LinalgOp op,
                                         OpOperand *operand,
                                         ArrayRef<int64_t> loops);

/// What the loops of the op that gives `result` run along. A reduction runs
/// along `reduced`.
std::optional<SmallVector<int64_t>> getLoops(const Indexed &result,
                                             int64_t reduced);

/// The same element in the source of a reshape that only adds or drops
/// dimensions of 1.
std::optional<Indexed> skipUnitReshape(const Indexed &element);

/// A reduction over one index changes nothing.
int64_t countLongReductions(linalg::LinalgOp op);

/// What the loops of the op of linalg that has `use` run along. The long ones
/// that `element` lacks run along `others`.
std::optional<SmallVector<int64_t>>
findUserLoops(const Indexed &element, OpOperand &use, int64_t others);

/// The element of that op's one result into which `element` goes.
std::optional<Indexed> getUserElement(const Indexed &element, OpOperand &use);

/// The element of the result of `use`'s owner that is made of `element` alone.
std::optional<Indexed> followUse(const Indexed &element, OpOperand &use);

class Tracer {
public:
  Tracer(Location loc, const Coordinates &coordinates);

  /// Follows elementwise ops back, except those whose assertions keep them
  /// anyway. Equal expressions give the same value.
  Value trace(Indexed element);
  /// The term along the keys of a leaf that is a fold by `Combiner`, or null.
  /// The fold's initial value is then in `initial`.
  template <typename Combiner>
  Value traceTerm(Value leaf, TypedAttr &initial) {
    return traceTerm(leaf, TypeID::get<Combiner>(), initial);
  }

  /// The element at which tracing stopped, or null.
  const Indexed *getLeaf(Value value) const;
  /// The ops that compute `value`, in order.
  SetVector<Operation *> getSlice(Value value);
  bool isTraced(Operation *op) {
    return op && op->getParentRegion() == &region;
  }
  /// Those in the program that read the elements of `tensor`.
  SmallVector<OpOperand *> getUses(Value tensor);
  bool dependsOn(Value value, Value other);
  bool variesAlong(Value value, PairDim dim);
  Value getIndex(int64_t dim) { return region.getArgument(dim); }
  /// Also takes `Indexed::kFirst`.
  Value getIndexOrZero(int64_t dim);
  ImplicitLocOpBuilder &getBuilder() { return builder; }

  /// Folds a new op, or replaces it by its equal.
  Value simplify(Operation *op);
  /// What `value` folds to with `to` in place of `from`.
  Value substitute(Value value, Value from, Value to);
  /// Copies what computes `value` and is not in `mapping` yet.
  Value copy(OpBuilder &destination, Value value, IRMapping &mapping);

private:
  Value traceTerm(Value leaf, TypeID combiner, TypedAttr &initial);
  /// Null if the body is more than scalar ops.
  Value traceBody(linalg::LinalgOp op, ArrayRef<int64_t> loops, Value wanted);

  const Coordinates &coordinates;
  Region region;
  ImplicitLocOpBuilder builder;
  DenseMap<Value, Indexed> leaves;
  SmallVector<std::pair<Indexed, Value>, 0> known;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_TRACER_H
