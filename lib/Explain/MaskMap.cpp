//===- MaskMap.cpp - Which rank computes which part of a mask -------------===//

#include "MaskMap.h"

#include "attn/Dialect/Attn/IR/SetFormulas.h"

using namespace mlir;
using namespace mlir::attn;

constexpr int64_t kNobody = -1;
using Grid = SmallVector<SmallVector<int64_t, 0>, 0>;

namespace {
/// The positions `[begin, end)`, and the one that should stand for them.
struct Cell {
  /// In the local indices of `set`.
  Cell within(const Positions<int64_t> &set) const {
    return {set.countBelow(begin), set.countBelow(end),
            set.countBelow(favorite)};
  }
  /// The nearest to the favourite of those in `[low, high)`.
  std::optional<int64_t> pick(int64_t low, int64_t high) const {
    low = std::max(low, begin);
    high = std::min(high, end);
    if (low >= high)
      return std::nullopt;
    return std::clamp(favorite, low, high - 1);
  }

  int64_t begin, end, favorite;
};

/// A dimension as the op splits it.
class Dimension {
public:
  Dimension(const Mesh &mesh, const OpExplanation &op, AttentionTensor tensor,
            size_t dim)
      : mesh(mesh), split(op.operands[tensor].working[dim]),
        extent(op.operands[tensor].shape[dim]) {
    int64_t count = mesh.countParts(split.getAxes());
    for (int64_t index : llvm::seq(count))
      parts.push_back(getPart(split, count, extent, index, op.documents));
  }

  /// The lowest rank that holds a position.
  int64_t findHolder(int64_t position) {
    auto [known, isNew] = holders.try_emplace(position);
    if (isNew) {
      const auto *part =
          llvm::find_if(parts, [&](const Positions<int64_t> &set) {
            return set.countBelow(position + 1) > set.countBelow(position);
          });
      known->second =
          mesh.getNeighbor<int64_t>(0, split.getAxes(), part - parts.begin());
    }
    return known->second;
  }

  SmallVector<Cell> divide(int64_t count) const {
    return llvm::map_to_vector(llvm::seq(count), [&](int64_t index) {
      int64_t begin = index * extent / count,
              end = (index + 1) * extent / count;
      // Parts take turns, or fine stripes could all show as one rank's.
      const Positions<int64_t> &part = parts[index % parts.size()];
      int64_t turn = part.getPosition(part.countBelow(begin));
      bool takesTurn = split.getLayout() == Layout::Striped && turn < end;
      return Cell{begin, end, takesTurn ? turn : (begin + end) / 2};
    });
  }

private:
  const Mesh &mesh;
  SplitAttr split;
  int64_t extent;
  SmallVector<Positions<int64_t>, 0> parts;
  DenseMap<int64_t, int64_t> holders;
};

/// A mask that is not dilated, or one branch of one that is.
struct Layer {
  /// An allowed query and key, in global positions.
  std::optional<std::pair<int64_t, int64_t>> findPair(Cell row,
                                                      Cell column) const {
    row = row.within(queries);
    column = column.within(keys);
    if (column.begin == column.end)
      return std::nullopt;
    std::optional<int64_t> query = row.pick(mask.getQueryBegin(column.begin),
                                            mask.getQueryEnd(column.end - 1));
    std::optional<int64_t> key =
        query ? column.pick(mask.getKeyBegin(*query), mask.getKeyEnd(*query))
              : std::nullopt;
    if (!key)
      return std::nullopt;
    return std::pair(queries.getPosition(*query), keys.getPosition(*key));
  }

  Positions<int64_t> queries, keys;
  Mask<int64_t> mask;
};
} // namespace

static SmallVector<Layer, 0> listLayers(MaskAttr mask, int64_t queryCount,
                                        int64_t keyCount) {
  auto queries = IndexSet<int64_t>::getRange(queryCount);
  auto keys = IndexSet<int64_t>::getRange(keyCount);
  if (!mask || !mask.isDilated())
    return {{queries, keys, {mask, queries, keys, queryCount, keyCount}}};

  SmallVector<Layer, 0> layers;
  for (Branch branch : mask.getBranches()) {
    auto dilate = [&](IndexSet<int64_t> all) {
      return Positions<int64_t>::dilate(all, branch, /*offset=*/0,
                                        /*isStriped=*/false);
    };
    Positions<int64_t> rows = dilate(queries), columns = dilate(keys);
    layers.push_back(
        {rows,
         columns,
         {mask.withinBranch(branch), rows, columns, queryCount, keyCount}});
  }
  return layers;
}

static Grid findRanks(const Mesh &mesh, const OpExplanation &op,
                      const MaskMap &map) {
  const OpExplanation::Tensor &q = op.operands[0], &k = op.operands[1];
  Dimension queries(mesh, op, kQuery, kRowDim), keys(mesh, op, kKey, kRowDim);
  // Along a ring's axes, which split both, the keys come to the query.
  auto keyAxes =
      llvm::filter_to_vector(k.working[kRowDim].getAxes(), [&](auto axis) {
        return !llvm::is_contained(q.working[kRowDim].getAxes(), axis);
      });
  // Each dimension has its own axes, so the holders' numbers add up.
  int64_t first = Dimension(mesh, op, kQuery, kBatchDim).findHolder(0) +
                  Dimension(mesh, op, kQuery, kHeadDim).findHolder(0);
  SmallVector<Layer, 0> layers =
      listLayers(op.mask, map.queryCount, map.keyCount);
  auto getSpans = [&](const Positions<int64_t> &rows) {
    return [&](int64_t row) {
      return op.documents.findSpan(rows.getPosition(row), {0, 1}, map.keyCount);
    };
  };
  if (llvm::is_contained(op.clauses, Clause::Documents))
    for (Layer &layer : layers)
      layer.mask.separateDocuments(getSpans(layer.queries),
                                   getSpans(layer.keys));
  auto findRank = [&](Cell row, Cell column) {
    for (const Layer &layer : layers)
      if (auto pair = layer.findPair(row, column))
        return mesh.getNeighbor(
            first + queries.findHolder(pair->first), keyAxes,
            mesh.getPartIndex(keys.findHolder(pair->second), keyAxes));
    return kNobody;
  };

  Grid grid;
  SmallVector<Cell> columns = keys.divide(map.columns);
  for (Cell row : queries.divide(map.rows))
    grid.push_back(llvm::map_to_vector<0>(
        columns, [&](Cell column) { return findRank(row, column); }));
  return grid;
}

/// Clears a rectangle of one rank's cells, grown right and then down.
static MaskMap::Rectangle takeRectangle(Grid &grid, int64_t row,
                                        int64_t column) {
  auto isSame = [rank = grid[row][column]](int64_t other) {
    return other == rank;
  };
  int64_t width =
      ArrayRef(grid[row]).drop_front(column).take_while(isSame).size();
  int64_t height = 0;
  for (MutableArrayRef<int64_t> line : llvm::drop_begin(grid, row)) {
    line = line.slice(column, width);
    if (!llvm::all_of(line, isSame))
      break;
    llvm::fill(line, kNobody);
    ++height;
  }
  return {row, column, height, width};
}

MaskMap::MaskMap(const Mesh &mesh, const OpExplanation &op)
    : queryCount(op.operands[0].shape[kRowDim]),
      keyCount(op.operands[1].shape[kRowDim]),
      rows(std::min(queryCount, kMostCells)),
      columns(std::min(keyCount, kMostCells)) {
  if (llvm::is_contained(op.operands[0].shape, 0))
    return;
  Grid grid = findRanks(mesh, op, *this);
  for (int64_t row : llvm::seq(rows))
    for (int64_t column : llvm::seq(columns))
      if (int64_t rank = grid[row][column]; rank != kNobody)
        regions[rank].push_back(takeRectangle(grid, row, column));
}
