//===- Selection.h - The heads and rows that attend together --------------===//
//
// Plain attention is one selection of everything. A dilated branch has one for
// each class of heads that share an offset: among their rows, its mask is an
// ordinary one.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STRATEGIES_SELECTION_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STRATEGIES_SELECTION_H

#include "Strategies.h"
#include "attn/Support/Control.h"

namespace mlir::attn {

/// Evenly spaced indices along a dimension. Without an offset they are all, and
/// without a stride consecutive.
struct Slice {
  Value size, offset = nullptr, stride = nullptr;
};

/// The index sets of a local tensor of attention, besides its batch entries.
struct RowSets {
  bool operator==(const RowSets &other) const {
    return heads == other.heads && rows == other.rows;
  }
  /// Whether a view can stand for a copy of these.
  bool isStrided() const { return !slices.empty(); }

  Value heads, rows;
  /// Where the batch entries, heads and rows lie among the rank's.
  SmallVector<Slice, 0> slices = {};
};

/// One rank's attention, under the splits that it computes with.
struct LocalProblem {
  /// Whether the first selection is everything, and whether all are.
  bool startsWithEverything() const;
  bool hasOnlyEverything() const;
  /// Those that blocks of keys travel along, in the order of the keys' split.
  Axes getRingAxes() const {
    return Axes(keepAxes(mesh, splits.keys, splits.ringAxes).getAxes());
  }

  /// These mirror `attn.take` and `attn.zeros`. A tensor that is
  /// not to change is returned as it is, and a strided subset is a slice.
  /// @{
  SmallVector<Value> take(ValueRange sources, const RowSets &subset,
                          const RowSets &all, Type element = nullptr) const;
  Value clear(Value destination) const;
  /// @}

  /// Overwrites a subset of each of `sums` with `terms`, or adds to it. A sum
  /// may be null if they replace it all.
  void update(SmallVectorImpl<Expr> &sums, ValueRange terms,
              const RowSets &subset, const RowSets &all, bool add) const;

  /// An uninitialised tensor like `model`, which holds `all`, for `subset`.
  Value createRows(Value model, const RowSets &subset, const RowSets &all,
                   Type element = nullptr) const;

  LocalBuilder &builder;
  const Mesh &mesh;
  const AttentionSplits &splits;
  MaskAttr mask;
  /// Of the whole op.
  Clauses clauses;
  bool isDeterministic;
  double scale;
  int64_t headCount, groupSize;
  Value batches, queryLength, keyLength;
  RowSets queries, keys;
  /// V is null in a pass that needs none.
  Value k, v;
};

class Selection {
public:
  /// Emits `visit` for each selection of the problem, in loops where it can.
  static void forEach(const LocalProblem &problem, const Carried &carried,
                      function_ref<void(const Selection &)> visit);

  bool isEverything() const { return !offset; }

  /// The selected rows of a tensor that has one for each local query.
  Value takeQueries(Value tensor) const {
    return problem.take(tensor, queries, problem.queries).front();
  }

  /// The selected rows of a rank's part under `split`.
  Value selectRows(Value part, SplitAttr split) const;

  /// A mask that allows at least the same pairs, whatever the clauses hold.
  MaskAttr getReach() const;

  /// Has no dilation, and is never null.
  MaskAttr mask;
  /// Of the rank's own.
  RowSets queries, keys;

private:
  Selection(const LocalProblem &problem, MaskAttr mask)
      : mask(mask), queries(problem.queries), keys(problem.keys),
        problem(problem) {}

  void selectClass(Branch selected, Expr index, int64_t period);
  bool selectsEvenly(SplitAttr split) const;
  /// Narrows `sets`, whose heads are `headStep` apart among those of `all`.
  void selectOwnRows(RowSets &sets, const RowSets &all, SplitAttr split,
                     int64_t headStep) const;

  const LocalProblem &problem;
  Branch branch = {};
  Value offset;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STRATEGIES_SELECTION_H
