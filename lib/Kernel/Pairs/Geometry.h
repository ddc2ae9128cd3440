//===- Geometry.h - Which rows meet in local attention --------------------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_GEOMETRY_H
#define ATTN_LIB_KERNEL_PAIRS_GEOMETRY_H

#include "Gathering.h"
#include "TileLists.h"
#include "VariantOperands.h"
#include "Waves.h"
#include "attn/Dialect/Attn/IR/Mask.h"
#include "attn/Dialect/Attn/IR/Variant.h"

namespace mlir::attn {

/// Kernels count rows in 32 bits.
constexpr int64_t kMaxLocalRows = int64_t{1} << 30;

/// What the forward and the backward op share, as host values.
struct LocalAttention {
  explicit LocalAttention(LocalAttentionOpInterface op);

  /// Whether pairs can be excluded for reasons that the mask does not know.
  bool hasCondition() const {
    return variant.has(Clause::QuerySegments) || variant.where || scannedMask;
  }
  /// Whether kernels walk lists of the tiles that such a condition leaves.
  bool isSparse() const {
    return hasCondition() && !listsBlocks() && !gathers();
  }
  /// Whether only the device knows which blocks there are; see `WorkList`.
  bool listsBlocks() const {
    return variant.clauses.locatesSequences() && !gathers();
  }
  /// Whether the columns of a tile come from `key_blocks`; see Gathering.h.
  bool gathers() const { return variant.keyBlocks.has_value(); }
  /// Whose heads those lists have, if they have more than one.
  std::optional<PairDim> getListHeads() const {
    return variant.getPairDim(Clause::KeyBlocks,
                              variant.clauses.get(Clause::KeyBlocks).getType(),
                              kPairHead);
  }
  bool isRagged() const { return variant.has(Clause::QueryOffsets); }
  /// Whether a sequence's last key may be followed by rows that hold anything.
  bool hasSpareKeys() const {
    return variant.clauses.locatesSequences() ||
           variant.has(Clause::KeyLengths);
  }
  /// Makes the kernels take a mask's `MaskBits`, where that pays.
  void scanMaskFor(const Backend &backend);
  bool packsMask() const { return scannedMask == Clause::Allow; }
  /// As in `Variant`, but a packed mask is a mask, and changes no score.
  bool hasFreeScores() const {
    return packsMask() ? variant.needsWeightSums() : variant.hasFreeScores();
  }
  bool needsPositions() const {
    return variant.score || variant.where || variant.dropout != 0 ||
           (variant.has(Clause::Pages) && variant.hasFreeScores());
  }
  /// Whether the score's derivative by the scaled product may differ from 1.
  bool hasSlope() const { return variant.softcap || scoreWithSlope; }
  /// Whether the backward pass subtracts a shift from each row's scores.
  bool shiftsScores() const { return variant.has(Clause::WeightSums); }
  /// What `TilePairs` leaves out of its scores.
  Scale getScoreFactor() const {
    if (!hasFreeScores() && !variant.softcap)
      return scale;
    return {hasFreeScores() ? 1 : *variant.softcap, nullptr, /*isFixed=*/true};
  }
  double getDropoutScale() const { return 1 / (1 - variant.dropout); }

  KernelShape getShape(KernelKind kind) const;
  int64_t getValueSize() const { return getExtent(value, kFeatureDim); }
  /// Whether V is the first columns of K, so that a tile of K holds both.
  bool hasValuesInKeys() const;

  /// The rank's rows of a page, which may be dynamic. It is 0 unless a sequence
  /// may have several pages.
  int64_t getPageRows() const;
  bool holdsWholePages() const;
  /// The most keys that a sequence can have: on this rank, and on all.
  Expr countKeys(ImplicitLocOpBuilder &host) const;
  Expr getKeyLength(ImplicitLocOpBuilder &host) const;
  Expr countSequences(ImplicitLocOpBuilder &host) const;

  /// The most query heads that the rank has of one group.
  Expr countHeadsPerGroup(ImplicitLocOpBuilder &host) const {
    return min(getCount(host, heads), groupSize);
  }

  /// Into runs of how many the rank's query heads fall, so that each run reads
  /// one K/V head.
  Expr countPackedHeads(ImplicitLocOpBuilder &host) const;

  /// A temporary of the score type, with a row of `columns` for each index.
  Value allocateScores(ImplicitLocOpBuilder &host, ArrayRef<Value> sizes,
                       int64_t columns) const;

  /// Fails the call if the kernels' 32 bits cannot count this rank's rows.
  void checkLengths(ImplicitLocOpBuilder &host) const;

  /// Index sets.
  Value batches, heads, queries, keyHeads, keys;
  /// With pages, `keys` and `keyLength` are those of one.
  Value queryLength, keyLength;
  Value query, key, value;
  /// That of Q.
  Type element;
  int64_t groupSize;
  Scale scale;
  MaskAttr mask;
  Variant variant;
  bool isDeterministic;
  std::optional<Clause> scannedMask;
  /// See `differentiate`. Only the kernels for dQ and dK have it.
  std::shared_ptr<Region> scoreWithSlope;
  /// See `forEachWave`.
  std::optional<Wave> wave;
  std::optional<BlockList> blocks;
  std::optional<GatherPlan> gatherPlan;
};

/// The same inside a kernel. Heads are local indices. It passes the last
/// tensors of a launch.
struct Geometry {
  Geometry(Launch &launch, const LocalAttention &attention);

  Expr getKeyHead(Expr head) const {
    return keyHeads.countBelow(heads.getPosition(head) / groupSize);
  }
  /// The query heads that read a K/V head, as a half-open range.
  std::pair<Expr, Expr> getQueryHeads(Expr keyHead) const {
    Expr first = keyHeads.getPosition(keyHead) * groupSize;
    return {heads.countBelow(first), heads.countBelow(first + groupSize)};
  }

  Mask<Expr> getMask(const Sequence &sequence) const;

  /// Asks for a workgroup for each block of queries or keys, longest first.
  void coverQueries(Launch &launch) const;
  void coverKeys(Launch &launch) const;

  /// How many query heads share the blocks that `coverQueries` gives.
  std::optional<Launch::Divisor> getPackedHeads() const {
    return gathered ? gathered->packedHeads : std::nullopt;
  }

  /// The rows with negative ids in the tile or block that starts at `first`.
  /// They may hold NaN, which a weight of 0 would pass on. There are none
  /// unless `isPossible`.
  /// @{
  std::optional<RowChoice>
  findPaddedQueries(Expr batch, Expr first,
                    std::optional<Expr> isPossible = std::nullopt) const;
  std::optional<RowChoice>
  findPaddedKeys(Expr batch, Expr first,
                 std::optional<Expr> isPossible = std::nullopt) const;
  /// For rows that need not be neighbours. `locate` gives the index of each.
  std::optional<RowChoice> findPadded(bool ofKeys, Expr batch, Expr isPossible,
                                      std::function<Expr(Expr)> locate) const;
  /// @}

  const LocalAttention &attention;
  VariantOperands operands;
  Sequences sequences;
  /// The tiles to visit. Only a sparse kernel that walks over tiles has them.
  std::optional<TileLists> lists;
  std::optional<GatheredLists> gathered;
  int64_t groupSize;
  Positions<Expr> heads, keyHeads, queries, keys;

private:
  void checkKeyLengths(Launch &launch) const;
};

/// Converts a range's bounds with `Workgroup::toUniform`.
TileRange<Expr> toUniform(Workgroup &workgroup, const TileRange<Expr> &tiles);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_GEOMETRY_H
