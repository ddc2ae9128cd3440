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

/// Evenly spaced indices along a dimension.
struct Slice {
  Value offset, size, stride;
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

  /// These mirror `attn.take`, `attn.put` and `attn.zeros`. A tensor that is
  /// not to change is returned as it is, and a strided subset is a slice.
  /// @{
  Value take(Value source, const RowSets &subset, const RowSets &all,
             Type element = nullptr) const;
  Value put(Value source, const RowSets &subset, Value destination,
            const RowSets &all, bool add) const;
  Value clear(Value destination) const;
  /// @}

  void accumulate(Expr &sum, Value terms, const RowSets &subset,
                  const RowSets &all) const;

  /// An uninitialised tensor like `model`, which holds `all`, for `subset`.
  Value createRows(Value model, const RowSets &subset, const RowSets &all,
                   Type element = nullptr) const;

  LocalBuilder &builder;
  const Mesh &mesh;
  const AttentionSplits &splits;
  MaskAttr mask;
  bool hasKeyLengths;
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
    return problem.take(tensor, queries, problem.queries);
  }

  /// The selected rows of a rank's part under `split`.
  Value selectRows(Value part, SplitAttr split) const;

  /// A mask that allows at least the same pairs, whatever the key lengths.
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
