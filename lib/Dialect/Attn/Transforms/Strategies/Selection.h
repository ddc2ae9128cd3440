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

/// The index sets of a local tensor of attention, besides its batch entries.
struct RowSets {
  Value heads, rows;

  bool operator==(const RowSets &) const = default;
};

/// One rank's attention, under the splits that it computes with.
struct LocalProblem {
  bool isDilated() const { return mask && mask.isDilated(); }

  /// These mirror `attn.take`, `attn.put` and `attn.zeros`. A tensor that is
  /// not to change is returned as it is.
  /// @{
  Value take(Value source, RowSets subset, RowSets all,
             Type element = nullptr) const;
  Value put(Value source, RowSets subset, Value destination, RowSets all,
            bool add) const;
  Value clear(Value destination) const;
  /// @}

  /// Adds `terms` to `sum`, which may be null if they cover it.
  void accumulate(Expr &sum, Value terms, RowSets subset, RowSets all) const;

  /// An uninitialised tensor like `model`, which holds `all`, for `subset`.
  Value createRows(Value model, RowSets subset, RowSets all,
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

  /// Packs the selected rows of a tensor that has one for each local query.
  Value takeQueries(Value tensor) const {
    return problem.take(tensor, queries, problem.queries);
  }

  /// The selected rows of a rank's part under `split`.
  Value selectRows(Value part, SplitAttr split) const;

  /// A mask that allows at least the same pairs, whatever the key lengths.
  MaskAttr getReach() const;

  /// Has no dilation, and is never null.
  MaskAttr mask;
  RowSets queries;
  Value keyHeads;

private:
  Selection(const LocalProblem &problem, MaskAttr mask)
      : mask(mask), queries(problem.queries), keyHeads(problem.keys.heads),
        problem(problem) {}

  void selectClass(Branch selected, Expr index, int64_t period);

  const LocalProblem &problem;
  Branch branch = {};
  Value offset;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STRATEGIES_SELECTION_H
