//===- LocalBuilder.h - Builds local tensors and reshards them ------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_LOCAL_LOCALBUILDER_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_LOCAL_LOCALBUILDER_H

#include "Dialect/Attn/Transforms/Shardings/StoredShardings.h"
#include "attn/Dialect/Attn/IR/Mesh.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::attn {

/// Which positions of a dimension each rank holds.
struct Placement {
  /// Simplified against the mesh.
  SplitAttr split;
  /// Above 1, `split` divides a dimension that is so many times longer, and a
  /// rank holds the groups that its part touches. Ranks may then overlap.
  int64_t groupSize = 1;
  /// If set, it emits the positions of a rank, which differ along the axes of
  /// `split`. Ranks may then overlap too.
  const std::function<Value(Value rank)> *compute = nullptr;

  bool isWhole() const { return !split.isSplit(); }
  bool overlaps() const { return groupSize != 1 || compute; }
  bool operator==(const Placement &) const = default;
};

using Placements = SmallVector<Placement, 4>;

/// A whole tensor as one rank sees it.
struct Shard {
  /// Null while only the layout is of interest.
  Value value;
  RankedTensorType wholeType;
  SmallVector<Value, 4> extents;
  Placements placements;

  /// The axes along which ranks hold terms that are yet to be added.
  SmallVector<StringAttr, 0> pendingAxes = {};
  /// Whether those terms may travel as bf16 if their sum is that. A product's
  /// may: its BLAS would round each rank's result so, as in Megatron.
  bool hasNarrowTerms = false;
  /// The whole tensor, if it `isSourceless`. The shard then has no `value`, and
  /// each user computes the part that it needs.
  Value sourceless = nullptr;
  /// The same tensor as earlier ops have fetched or computed it.
  SmallVector<std::pair<Placements, Value>, 0> copies = {};

  /// Null if there is none.
  Value findCopy(ArrayRef<Placement> wanted) const {
    for (const auto &[held, copy] : copies)
      if (ArrayRef(held) == wanted)
        return copy;
    return nullptr;
  }
};

/// Erases unused ops in `block`, in its loops and in its stages.
void eraseDeadOps(Block &block);

/// Appends to the body of one rank's function.
class LocalBuilder : public ImplicitLocOpBuilder {
public:
  LocalBuilder(const Mesh &mesh, Location loc, Block *body);

  /// While it lives, the builder appends to the body of a loop.
  class Scope;

  /// Notes that only the cost model will run what is built.
  void setForCosting() { forCosting = true; }
  bool isForCosting() const { return forCosting; }

  /// \name Values that are no tensors, which all ranks compute alike
  /// @{
  void setScalar(Value whole, Value local) { scalars[whole] = local; }
  Value getScalar(Value whole) const { return scalars.lookup_or(whole, whole); }
  SmallVector<OpFoldResult> getScalars(ArrayRef<OpFoldResult> wholes) const;
  /// Returns a number of elements, and fails the call if it is negative.
  Value getSize(OpFoldResult whole);
  /// @}

  /// Copies `op`, with `tensors` in place of its `getTensorOperands`.
  Operation *cloneLocal(Operation *op, ValueRange tensors, TypeRange results);

  /// Makes each `linalg.index` of the local `op` give a global position, except
  /// in the uses for which `isLocal` holds. `sets` has one entry for each loop,
  /// which is null if the loop is not split.
  void useGlobalIndices(Operation *op, ArrayRef<Value> sets,
                        function_ref<bool(OpOperand &)> isLocal);

  /// A dimension is static if all ranks hold equally many positions.
  static RankedTensorType getLocalType(const Mesh &mesh, RankedTensorType whole,
                                       ArrayRef<Placement> placements);

  Value getConstant(int64_t value);
  Value getRank() const { return ownRank; }
  Value createPositions(Placement placement, Value extent, Value rank);
  SmallVector<Value, 4> getPositions(const Shard &shard);

  /// `layout` with an uninitialised tensor as its value.
  Shard createEmpty(Shard layout);

  /// An exchange of the given `kind` does what named collectives cannot.
  Shard reshard(Shard shard, ArrayRef<Placement> wanted,
                ExchangeKind kind = ExchangeKind::SendRecv);

  /// The same for a change that takes one collective, which fills the value of
  /// `destination`.
  Value reshardInto(const Shard &shard, const Shard &destination);

  /// Adds up the terms that ranks hold along `axes`, and in overlapping groups,
  /// into the type and the placements of `wanted`.
  Shard sum(Shard terms, SmallVector<StringAttr> axes, const Shard &wanted);

private:
  Value getPositions(Placement placement, Value extent);
  /// Computes this rank's part of a tensor that `isSourceless`, in the empty
  /// value of `layout`.
  Value createSourceless(Value tensor, const Shard &layout);
  Shard createEmptyWith(Shard shard, size_t dim, Placement placement);

  Shard roundTerms(const Shard &terms, Type element);

  Shard slice(const Shard &shard, size_t dim, Placement placement);
  Shard allGather(const Shard &shard, size_t dim);
  Shard allToAll(const Shard &shard, size_t gatherDim, size_t scatterDim,
                 Placement placement);
  /// With `sumAxes`, the exchange sums, and also over those axes.
  Shard exchange(const Shard &shard, Shard wanted, ExchangeKind kind,
                 std::optional<ArrayRef<StringAttr>> sumAxes = std::nullopt);

  const Mesh &mesh;
  Value ownRank;
  DenseMap<int64_t, Value> constants;
  using KnownPositions = DenseMap<std::tuple<SplitAttr, int64_t, Value>, Value>;
  KnownPositions ownPositions;
  DenseMap<Value, Value> scalars;
  bool forCosting = false;
};

class LocalBuilder::Scope {
public:
  Scope(LocalBuilder &builder, Block *body)
      : guard(builder), positions(builder.ownPositions) {
    builder.setInsertionPointToEnd(body);
  }

private:
  InsertionGuard guard;
  llvm::SaveAndRestore<KnownPositions> positions;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_LOCAL_LOCALBUILDER_H
