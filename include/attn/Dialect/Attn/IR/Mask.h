//===- Mask.h - Which keys a query may see --------------------------------===//
//
// The one definition of a mask. A query sees an interval of global positions,
// and neither end of it falls as the query rises. Because index sets ascend,
// the same holds for local indices. So tiles are classified from their first
// and last query alone, and likewise in the other direction.
//
// A dilated branch has this form among the rows that it selects, and so have
// documents that are given by their offsets.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_MASK_H
#define ATTN_DIALECT_ATTN_IR_MASK_H

#include "attn/Dialect/Attn/IR/Positions.h"

namespace mlir::attn {

/// The tiles that a block of rows meets are `[begin, end)`. Those in
/// `[fullBegin, fullEnd)` are allowed throughout, and the others need masking.
template <typename Int>
struct TileRange {
  Int begin, fullBegin, fullEnd, end;
};

template <typename Int>
using KeyTiles = TileRange<Int>;
template <typename Int>
using QueryTiles = TileRange<Int>;

/// A mask on global positions.
template <typename Int>
struct Band {
  /// `attribute` may be null, and has at most one branch. The lengths are
  /// global.
  Band(MaskAttr attribute, Int queryLength, Int keyLength)
      : shift(attribute && attribute.getBottomRight()
                  ? keyLength - queryLength
                  : constantLike(keyLength, 0)) {
    if (!attribute)
      return;
    // No pair is further apart than this.
    auto limit = [](int64_t side) { return std::min(side, 2 * kMaxExtent); };
    if (attribute.getLeft() != MaskAttr::kOpen)
      left = limit(attribute.getLeft());
    if (attribute.getCausal())
      right = 0;
    else if (attribute.getRight() != MaskAttr::kOpen)
      right = limit(attribute.getRight());
    if (attribute.isDilated())
      segment =
          constantLike(keyLength, attribute.getBranches().front().segment);
  }

  /// The same pairs, with keys in place of queries.
  Band transpose() const {
    Band result = *this;
    std::swap(result.left, result.right);
    result.shift = 0 - shift;
    return result;
  }

  /// The same pairs, where queries and keys are numbered from these.
  Band startingAt(Int firstQuery, Int firstKey) const {
    Band result = *this;
    result.shift = shift + (firstKey - firstQuery);
    return result;
  }

  bool hasBegin() const { return left || segment; }
  bool hasEnd() const { return right || segment; }

  /// The first key that a query sees, if `hasBegin`.
  Int getBegin(Int query) const {
    if (!segment)
      return query + shift - *left;
    Int start = query - query % *segment;
    return left ? max(start, query + shift - *left) : start;
  }

  /// The key after its last, if `hasEnd`.
  Int getEnd(Int query) const {
    if (!segment)
      return query + shift + (*right + 1);
    Int end = query - query % *segment + *segment;
    return right ? min(end, query + shift + (*right + 1)) : end;
  }

  /// From a query to its diagonal.
  Int shift;
  std::optional<int64_t> left, right;
  std::optional<Int> segment;
};

/// A mask on local indices.
template <typename Int>
class Mask {
public:
  Mask(Band<Int> band, Positions<Int> queries, Positions<Int> keys)
      : band(std::move(band)), queries(std::move(queries)),
        keys(std::move(keys)) {}
  Mask(MaskAttr attribute, Positions<Int> queries, Positions<Int> keys,
       Int queryLength, Int keyLength)
      : Mask({attribute, queryLength, keyLength}, std::move(queries),
             std::move(keys)) {}

  /// Gives the global begin and end of the document of a local index.
  using Spans = std::function<std::pair<Int, Int>(Int)>;
  /// Also requires a pair to be in one document.
  void separateDocuments(Spans ofQueries, Spans ofKeys) {
    queryDocuments = std::move(ofQueries);
    keyDocuments = std::move(ofKeys);
  }

  /// Whether some query may miss the first key, or some key the last query.
  bool hasKeyBegin() const { return band.hasBegin() || queryDocuments; }

  /// A query sees the keys from `getKeyBegin` up to `getKeyEnd`.
  Int getKeyBegin(Int query) const {
    std::optional<Int> begin;
    if (band.hasBegin())
      begin = band.getBegin(queries.getPosition(query));
    if (queryDocuments) {
      Int limit = queryDocuments(query).first;
      begin = begin ? max(*begin, limit) : limit;
    }
    return begin ? keys.countBelow(*begin) : constantLike(query, 0);
  }
  Int getKeyEnd(Int query) const {
    std::optional<Int> end;
    if (band.hasEnd())
      end = band.getEnd(queries.getPosition(query));
    if (queryDocuments) {
      Int limit = queryDocuments(query).second;
      end = end ? min(*end, limit) : limit;
    }
    return end ? keys.countBelow(*end) : keys.count;
  }

  /// A key is seen by the queries from `getQueryBegin` up to `getQueryEnd`, and
  /// by none if it lies past the last key.
  Int getQueryBegin(Int key) const {
    return select(key < keys.count, transpose().getKeyBegin(key),
                  queries.count);
  }
  Int getQueryEnd(Int key) const { return transpose().getKeyEnd(key); }

  /// For the queries from `first` through `last`. A tile that overhangs the
  /// last key is never full.
  KeyTiles<Int> getKeyTiles(Int first, Int last, int64_t tileSize) const {
    Int begin = getKeyBegin(first), end = getKeyEnd(last);
    KeyTiles<Int> tiles{begin / tileSize, divideUp(getKeyBegin(last), tileSize),
                        getKeyEnd(first) / tileSize, divideUp(end, tileSize)};
    return hasKeyBegin() ? nest(tiles, begin < end) : tiles;
  }

  /// For the keys from `first` through `last`. If they overhang the last key,
  /// no tile is full. Queries that overhang need no mask. Keys in a gap between
  /// the queries may meet one tile, so that the blocks that meet a tile are
  /// consecutive.
  QueryTiles<Int> getQueryTiles(Int first, Int last, int64_t tileSize) const {
    Int firstEnd = getQueryEnd(first);
    Int fullEnd =
        select(firstEnd < queries.count, firstEnd, firstEnd + (tileSize - 1)) /
        tileSize;
    Int begin = getQueryBegin(first);
    return nest({begin / tileSize, divideUp(getQueryBegin(last), tileSize),
                 fullEnd,
                 divideUp(getQueryEnd(min(last, keys.count - 1)), tileSize)},
                begin < queries.count);
  }

  /// The keys from the first that a query sees through the last.
  Positions<Int> getNeededKeys() const {
    auto [begin, end] = getKeysOf(constantLike(keys.count, 0), queries.count);
    return keys.slice(begin, end);
  }
  /// The same, without the gaps that the blocks of `part` leave.
  Positions<Int> getNeededKeys(Gaps gaps, IndexSet<Int> part) const;

private:
  Mask transpose() const {
    Mask result(band.transpose(), keys, queries);
    result.separateDocuments(keyDocuments, queryDocuments);
    return result;
  }

  /// Makes the four bounds ascend, and the range empty unless `meetsAny`.
  template <typename Bool>
  static TileRange<Int> nest(TileRange<Int> tiles, Bool meetsAny) {
    tiles.begin = select(meetsAny, min(tiles.begin, tiles.end), tiles.end);
    tiles.fullBegin = min(max(tiles.fullBegin, tiles.begin), tiles.end);
    tiles.fullEnd = min(max(tiles.fullEnd, tiles.fullBegin), tiles.end);
    return tiles;
  }

  /// The range of keys for a range of queries.
  std::pair<Int, Int> getKeysOf(Int begin, Int end) const {
    Int first = getKeyBegin(begin);
    return {first, select(begin < end, getKeyEnd(max(end - 1, 0)), first)};
  }

  Band<Int> band;
  Positions<Int> queries, keys;
  Spans queryDocuments, keyDocuments;
};

template <typename Int>
Positions<Int> Mask<Int>::getNeededKeys(Gaps gaps, IndexSet<Int> part) const {
  if (!band.hasBegin() || !band.hasEnd())
    return getNeededKeys();
  Int zero = constantLike(keys.count, 0);
  if (gaps == Gaps::Zigzag) {
    Int middle = queries.countBelow(part.start + part.block);
    auto [begin, end] = getKeysOf(zero, middle);
    auto [secondBegin, secondEnd] = getKeysOf(middle, queries.count);
    return keys.sliceTwice(begin, end, secondBegin, secondEnd);
  }

  // Measure what one stripe sees, so far on that the first key does not cut it.
  Positions<Int> endless = keys.getEndless();
  Int margin =
      keys.getPosition(zero) + max(0 - band.shift, 0) + band.left.value_or(0);
  Int stripe = part.start + (margin / part.stride + 2) * part.stride;
  Positions<Int> rows = queries.getEndless();
  Int firstQuery = rows.getPosition(rows.countBelow(stripe));
  Int lastQuery =
      rows.getPosition(max(rows.countBelow(stripe + part.block) - 1, 0));
  Int first = band.getBegin(firstQuery), begin = endless.countBelow(first);
  Int period = max(endless.countBelow(first + part.stride) - begin, 1);
  Int seen =
      clampTo(endless.countBelow(band.getEnd(lastQuery)) - begin, period);
  IndexSet<Int> pattern{begin % period - period, max(seen, 1), period,
                        select(equal(seen, 0), seen, endless.count)};
  auto [low, high] = getKeysOf(zero, queries.count);
  return keys.at(pattern).slice(pattern.countBelow(low),
                                pattern.countBelow(high));
}

} // namespace mlir::attn

#endif // ATTN_DIALECT_ATTN_IR_MASK_H
