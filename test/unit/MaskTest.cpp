//===- MaskTest.cpp - Masks and tiles against every single pair -----------===//

#include "Pairs.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::test;

namespace {
/// Local indices `[begin, end)`.
struct Span {
  int64_t begin, end;
};

enum class Tile { Empty, Partial, Full };

class MaskTest : public PairsTest {
protected:
  std::vector<Rows> rows = listRows({0, 1, 7, 16, 21}, /*parts=*/2);
};

/// The rows of a block, and of the tiles that it is paired with.
constexpr std::pair<int, int> kTileShapes[] = {{4, 4}, {5, 2}, {2, 3}};
} // namespace

/// Cuts `count` rows into blocks, of which the last may be short.
static SmallVector<Span> getBlocks(int64_t count, int64_t size) {
  SmallVector<Span> blocks;
  for (int64_t begin = 0; begin < count; begin += size)
    blocks.push_back({begin, std::min(begin + size, count)});
  return blocks;
}

static Tile classify(const Problem &problem, Span queries, Span keys) {
  bool any = false, all = true;
  for (int64_t query : llvm::seq(queries.begin, queries.end))
    for (int64_t key : llvm::seq(keys.begin, keys.end)) {
      any |= problem.allows(query, key);
      all &= problem.allows(query, key);
    }
  return all ? Tile::Full : any ? Tile::Partial : Tile::Empty;
}

/// Only if `isTight` does an empty tile have to lie outside the range.
static bool agrees(TileRange<int64_t> tiles, int64_t tile, Tile actual,
                   bool isTight) {
  if (tile < tiles.begin || tile >= tiles.end)
    return actual == Tile::Empty;
  if (tile >= tiles.fullBegin && tile < tiles.fullEnd)
    return actual == Tile::Full;
  return actual == Tile::Partial || (actual == Tile::Empty && !isTight);
}

static bool ascends(TileRange<int64_t> tiles, int64_t count) {
  return std::ranges::is_sorted(std::array<int64_t, 6>{
      0, tiles.begin, tiles.fullBegin, tiles.fullEnd, tiles.end, count});
}

static bool isBoundedOnBothSides(const Problem &problem) {
  Band<int64_t> band(problem.attribute, 0, 0);
  return band.hasBegin() && band.hasEnd();
}

TEST_F(MaskTest, AQuerySeesTheKeysFromItsBeginToItsEnd) {
  forEachProblem(rows, [](const Problem &problem) {
    Mask mask = problem.getMask();
    for (int64_t query : llvm::seq(problem.queries.set.count))
      for (int64_t key : llvm::seq(problem.keys.set.count + 1))
        ASSERT_EQ(mask.getKeyBegin(query) <= key && key < mask.getKeyEnd(query),
                  problem.allows(query, key))
            << "query " << query << ", key " << key;
  });
}

TEST_F(MaskTest, AKeyIsSeenByTheQueriesFromItsBeginToItsEnd) {
  forEachProblem(rows, [](const Problem &problem) {
    Mask mask = problem.getMask();
    for (int64_t key : llvm::seq(problem.keys.set.count + 2))
      for (int64_t query : llvm::seq(problem.queries.set.count))
        ASSERT_EQ(mask.getQueryBegin(key) <= query &&
                      query < mask.getQueryEnd(key),
                  problem.allows(query, key))
            << "query " << query << ", key " << key;
  });
}

// No full tile is masked, and an empty one is visited only in a gap between the
// block's queries.
TEST_F(MaskTest, KeyTilesAreClassified) {
  forEachProblem(rows, [](const Problem &problem) {
    bool isTight =
        problem.queries.isConsecutive() || !isBoundedOnBothSides(problem);
    int64_t keys = problem.keys.set.count;
    for (auto [rows, size] : kTileShapes)
      for (Span block : getBlocks(problem.queries.set.count, rows)) {
        KeyTiles<int64_t> tiles =
            problem.getMask().getKeyTiles(block.begin, block.end - 1, size);
        ASSERT_TRUE(ascends(tiles, divideUp(keys, size)));
        for (int64_t tile : llvm::seq(keys / size + 2))
          ASSERT_TRUE(
              agrees(tiles, tile,
                     classify(problem, block, {tile * size, (tile + 1) * size}),
                     isTight))
              << "tile " << tile << " of " << size << " keys, from query "
              << block.begin;
      }
  });
}

// A block of keys may overhang the last key, and then no tile is full.
TEST_F(MaskTest, QueryTilesAreClassified) {
  forEachProblem(rows, [](const Problem &problem) {
    int64_t count = problem.queries.set.count;
    for (auto [rows, size] : kTileShapes)
      for (Span block : getBlocks(problem.keys.set.count, rows)) {
        block.end = block.begin + rows;
        QueryTiles<int64_t> tiles =
            problem.getMask().getQueryTiles(block.begin, block.end - 1, size);
        ASSERT_TRUE(ascends(tiles, divideUp(count, size)));
        // Keys in a gap between the queries may meet one tile.
        bool isTight =
            !isBoundedOnBothSides(problem) ||
            (problem.keys.isConsecutive() && tiles.end - tiles.begin > 1);
        for (Span queries : getBlocks(count, size))
          ASSERT_TRUE(agrees(tiles, queries.begin / size,
                             classify(problem, queries, block), isTight))
              << "query " << queries.begin << " in tiles of " << size
              << ", from key " << block.begin;
      }
  });
}

// The deterministic backward pass takes turns on a tile in this order.
TEST_F(MaskTest, TheBlocksOfKeysThatMeetATileAreConsecutive) {
  forEachProblem(rows, [](const Problem &problem) {
    for (auto [rows, size] : kTileShapes)
      for (int64_t tile :
           llvm::seq(divideUp(problem.queries.set.count, size))) {
        std::optional<int64_t> next;
        for (Span block : getBlocks(problem.keys.set.count, rows)) {
          QueryTiles<int64_t> tiles = problem.getMask().getQueryTiles(
              block.begin, block.begin + rows - 1, size);
          if (tile < tiles.begin || tile >= tiles.end)
            continue;
          ASSERT_EQ(next.value_or(block.begin), block.begin) << "tile " << tile;
          next = block.end;
        }
      }
  });
}

TEST_F(MaskTest, GeneratedCodeFoldsToTheSameNumbers) {
  auto compare = [&](TileRange<Expr> code, TileRange<int64_t> tiles) {
    EXPECT_EQ(fold(code.begin), tiles.begin);
    EXPECT_EQ(fold(code.fullBegin), tiles.fullBegin);
    EXPECT_EQ(fold(code.fullEnd), tiles.fullEnd);
    EXPECT_EQ(fold(code.end), tiles.end);
  };
  std::vector<Rows> few = listRows({16}, /*parts=*/2);
  few.resize(7);
  llvm::append_range(few, ArrayRef(listRows({5}, /*parts=*/2)).take_front(2));
  forEachProblem(few, [&](const Problem &problem) {
    Mask<Expr> code = getCode(problem);
    Expr first = constant(1), last = constant(4);
    compare(code.getKeyTiles(first, last, 2),
            problem.getMask().getKeyTiles(1, 4, 2));
    compare(code.getQueryTiles(first, last, 2),
            problem.getMask().getQueryTiles(1, 4, 2));
  });
}
