//===- Ring.h - Blocks of keys that visit every rank ----------------------===//
//
// In step s a rank computes on the keys of the rank some hops behind it, while
// those of step s + 1 arrive and the gradients of step s - 1 go home. A block
// comes straight from its owner, which sends only the rows that the mask lets
// the receiver's queries see. Ranks beyond the reach of a window have no step,
// so a narrow one is a halo exchange.
//
// Going backward in a short ring, half of the rank's own block comes last, and
// hides the return of the last gradients.
//
// Across nodes there are two rings. In a step of the outer one, each rank gets
// what its node needs of the block of its counterpart in another node. The
// inner one then takes those blocks round the node. So a block crosses the
// network once for each node, and so do its gradients.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STRATEGIES_RING_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STRATEGIES_RING_H

#include "Selection.h"
#include "attn/Dialect/Attn/IR/Mask.h"

namespace mlir::attn {

struct KeyBlock {
  RowSets sets;
  Value k, v;
  /// What its terms are to be added to. If empty, they are new tensors.
  SmallVector<Value> sums = {};
};

class Ring {
public:
  /// Returns the block's terms of each of the sums.
  using Visit = function_ref<SmallVector<Value>(const KeyBlock &)>;

  Ring(const LocalProblem &problem, const Selection &selection);

  static bool crossesNodes(const LocalProblem &problem);
  /// Whether a ring with sums leaves half of the own block to the end.
  static bool defersOwnKeys(const LocalProblem &problem);

  /// Visits the rank's own block, and then the others. `sums` are gradients of
  /// the rank's keys. They may be null if the selection is everything, unless
  /// it `defersOwnKeys`.
  void run(const Carried &carried, SmallVectorImpl<Expr> &sums, Visit visit);
  /// The same without sums, but it returns the last block for its caller to
  /// visit. The ring has several ranks in one node, and that block may be
  /// empty.
  KeyBlock runUntilLast(Carried carried, Visit visit);

private:
  enum class Role { Only, Outer, Inner };

  struct Step {
    /// The owner of the block that this rank computes on, and the rank that
    /// computes on this one's.
    Value owner, user;
    RowSets incoming, outgoing;
  };

  void runSteps(Carried carried, SmallVectorImpl<Expr> &sums, Visit visit);
  /// Runs the inner ring on the block of the outer one's current step.
  SmallVector<Value> visitNode(const KeyBlock &block, const Carried &carried,
                               size_t sumCount, Visit visit) const;
  void startFirstTransfer();
  /// All of the rank's own block that matters.
  RowSets getOwn() const;
  /// Its earlier rows and its later ones.
  std::pair<RowSets, RowSets> halveOwn() const;
  void visitOwn(const RowSets &own, SmallVectorImpl<Expr> &sums,
                Visit visit) const;
  KeyBlock getBlock(const RowSets &sets, ArrayRef<Value> rows) const {
    return {sets, rows.front(), problem.v ? rows.back() : nullptr};
  }
  /// Waits for a block, and starts the transfer of the next one.
  KeyBlock advance(Expr index, const Step &step);

  /// Tells which sides of the mask are open, and how far the others reach.
  Band<int64_t> getBand() const {
    return {selection.getReach(), /*queryLength=*/0, /*keyLength=*/0};
  }
  void countSteps();
  /// Before the first step and after the last, nothing moves.
  Step getStep(Expr index);
  Value getNeighbor(Value rank, Expr hops) const;
  /// The keys that `rank` passes on, of a sequence of `extent`.
  Value getKeys(Value rank, Value extent) const;
  /// All positions up to the last query in the node of `rank`.
  Value getNodeQueries(Value rank) const;
  std::optional<Gaps> getGaps() const;
  RowSets getNeeded(Value keyPart, Value rank) const;

  /// K, and V if the problem has one.
  SmallVector<Value> takeRows(const RowSets &sets) const;
  /// The same, as a slice. They are consecutive among the rank's keys.
  RowSets locate(RowSets sets) const;
  Expr send(const Step &step);
  Expr sendBack(const Step &step, ValueRange terms);
  void collect(const Step &step, Expr transfer, SmallVectorImpl<Expr> &sums);
  SmallVector<Value> wait(Expr transfer, ValueRange models);

  const LocalProblem &problem;
  LocalBuilder &builder;
  const Selection &selection;
  int64_t size, nodeSize = 1;
  Role role = Role::Only;
  /// Of an inner ring.
  const Ring *outer = nullptr;
  /// How many steps there are, and how many take keys from a rank behind.
  Expr steps, stepsBack;
  /// The number of the step that is being visited.
  Expr current;
  /// The transfer of the next block.
  SmallVector<Expr> arriving;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STRATEGIES_RING_H
