//===- MmaSync.cpp - Products on tensor cores, by mma.sync ----------------===//

#include "MmaSync.h"

#include "Squares.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::nvidia;

constexpr auto kLasting = Threads::Lifetime::Lasting;

namespace {
/// Where the contracted index k runs in a panel.
enum class Order { KAlongRows, KDownRows };
} // namespace

/// The intrinsics take a pair of f16 as a vector, but one of bf16 as an i32.
static Value asOperand(ImplicitLocOpBuilder &builder, Value pair,
                       Type element) {
  Type type = element.isF16() ? Type(VectorType::get(2, element))
                              : builder.getI32Type();
  return builder.createOrFold<LLVM::BitcastOp>(type, pair);
}

/// Loads 16 x 16. A left operand (m, k) has its squares in the order (0, 0),
/// (8, 0), (0, 8), (8, 8), and a right operand (k, n) too.
static Squares loadOperand(const SharedPanel &panel, Expr lane, Corner corner,
                           bool transpose, bool rowsFirst) {
  return llvm::map_to_vector<4>(
      loadSquares(panel, lane, corner, transpose, rowsFirst), [&](Value pair) {
        return asOperand(lane.getBuilder(), pair, panel.getElement());
      });
}

static Squares loadLeft(const SharedPanel &panel, Expr lane, Corner corner,
                        Order order) {
  bool transpose = order == Order::KDownRows;
  return loadOperand(panel, lane, corner, transpose, /*rowsFirst=*/!transpose);
}

static Squares loadRight(const SharedPanel &panel, Expr lane, Corner corner,
                         Order order) {
  bool transpose = order == Order::KDownRows;
  return loadOperand(panel, lane, corner, transpose, /*rowsFirst=*/transpose);
}

/// Adds left[i] right to the 16 columns from `column` of each 16 rows i.
static void multiplySquares(Fragments &sum, int64_t column,
                            ArrayRef<Squares> left, const Squares &right,
                            Type element) {
  for (int64_t half : {0, 1})
    for (auto [index, a] : llvm::enumerate(left))
      multiplyAddSquares(
          MutableArrayRef(&sum.at(2 * index, column + half * kSquare), 4), a,
          ArrayRef(right).slice(2 * half, 2), element);
}

void MmaSync::multiplyAddTransposed(Fragments &sum, const SharedPanel &left,
                                    const SharedPanel &right) const {
  FragmentLayout::Origin origin = layout.getOrigin(kLasting);
  Expr lane = origin.lane, zero = lane.like(0);
  static_assert(kStep == FragmentLayout::kTeamStep);
  for (int64_t k = 0; k < left.getColumns(); k += kStep * layout.teamSize) {
    SmallVector<Squares> a;
    for (int64_t m = 0; m < layout.slots * kSquare; m += kStep)
      a.push_back(loadLeft(left, lane,
                           {origin.warpRow, origin.warpColumn, m, k},
                           Order::KAlongRows));
    for (int64_t n = 0; n < right.getRows(); n += kStep)
      multiplySquares(sum, n, a,
                      loadRight(right, lane, {zero, origin.warpColumn, n, k},
                                Order::KAlongRows),
                      right.getElement());
  }
}

void MmaSync::multiplyAdd(Fragments &sum, Fragments &left,
                          const SharedPanel &right) const {
  FragmentLayout::Origin origin = layout.getOrigin(kLasting);
  Expr lane = origin.lane, zero = lane.like(0);
  Type element = right.getElement();
  for (int64_t k = 0; k < right.getRows(); k += kStep) {
    // An accumulator already has the layout of a left operand.
    SmallVector<Squares> a(layout.slots / 2);
    for (int64_t column : {k, k + kSquare})
      for (int64_t slot : llvm::seq(layout.slots))
        a[slot / 2].push_back(asOperand(
            lane.getBuilder(), left.getPair(slot, column, element), element));
    for (int64_t n = 0; n < sum.getColumns(); n += kStep)
      multiplySquares(sum, n, a,
                      loadRight(right, lane,
                                {zero, origin.warpColumn, k, sum.toOffset(n)},
                                Order::KDownRows),
                      element);
  }
}

void MmaSync::multiplyAddPiece(Fragments &piece, int64_t columns,
                               const SharedPanel &left, Expr leftColumn,
                               const SharedPanel &right,
                               Expr rightColumn) const {
  Expr lane = layout.threads.getPlace(kLasting).lane, zero = lane.like(0);
  for (int64_t k = 0; k < left.getRows(); k += kStep) {
    SmallVector<Squares> a;
    for (int64_t m = 0; m < layout.slots * kSquare; m += kStep)
      a.push_back(
          loadLeft(left, lane, {zero, leftColumn, k, m}, Order::KDownRows));
    for (int64_t n = 0; n < columns; n += kStep)
      multiplySquares(
          piece, n, a,
          loadRight(right, lane, {zero, rightColumn, k, n}, Order::KDownRows),
          right.getElement());
  }
}
