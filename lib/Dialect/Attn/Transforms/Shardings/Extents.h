//===- Extents.h - Which dynamic extents are equal ------------------------===//
//
// An exporter computes each shape anew, and checks it for every case that its
// framework allows. As polynomials in the arguments' extents, those shapes turn
// out to be the same few, and most of the checks to be true.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_EXTENTS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_EXTENTS_H

#include "Polynomial.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::attn {

/// It remembers values, so none that it was asked about may be erased.
class Extents {
public:
  using Shape = SmallVector<Polynomial, 0>;

  /// Of an `index` or an i64.
  Polynomial get(OpFoldResult number);
  Shape getShape(Value tensor);
  /// A new symbol if that is too complex.
  Polynomial multiply(ArrayRef<Polynomial> factors);

  /// Nothing if it depends on the call.
  std::optional<bool> decide(Value condition);
  /// For all that is asked from now on.
  void assumeEqual(const Polynomial &one, const Polynomial &other);

private:
  Polynomial createSymbol(bool isExtent) {
    return Polynomial::Symbol{symbolCount++, isExtent};
  }
  std::optional<Polynomial> compute(Value number);
  /// It may be shorter than the rank.
  Shape computeShape(Value tensor);
  std::optional<bool> compare(arith::CmpIPredicate predicate, Value lhs,
                              Value rhs);
  Polynomial applyAssumptions(Polynomial number) const;

  int64_t symbolCount = 0, depth = 0;
  DenseMap<Value, Polynomial> numbers;
  DenseMap<Value, Shape> shapes;
  SmallVector<std::pair<Polynomial::Symbol, Polynomial>, 0> assumptions;
};

/// Whether `type` holds any extent, and any product of a tensor's.
inline bool holdsExtents(Type type) {
  return type.isIndex() || type.isSignlessInteger(64);
}

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_EXTENTS_H
