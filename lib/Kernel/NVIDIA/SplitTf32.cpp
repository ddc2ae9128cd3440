//===- SplitTf32.cpp - An f32 product as three on tensor cores ------------===//
//
// One instruction multiplies 16 x 8 by 8 x 8. Lane 4 g + q has (g, q),
// (g + 8, q), (g, q + 4) and (g + 8, q + 4) of the left operand, and (q, g) and
// (q + 4, g) of the right one.
//
//===----------------------------------------------------------------------===//

#include "SplitTf32.h"

#include "InlinePtx.h"
#include "Squares.h"
#include "mlir/IR/Matchers.h"

#include <limits>

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::nvidia;

constexpr int64_t kStep = SplitTf32::kStep;
constexpr auto kLasting = Threads::Lifetime::Lasting;
/// How much of the contracted index an instruction takes, and a run of them.
constexpr int64_t kDepth = 8, kRunDepth = 32;

namespace {
/// A left operand, or two right ones, as i32.
struct Parts {
  Squares big, small;
};

/// Gives the four f32 that a lane has of 16 rows of the left matrix or 16
/// columns of the right one, from `first`, and at the contracted index `k`.
using Reader = function_ref<SmallVector<Expr, 4>(int64_t first, int64_t k)>;

/// Two instructions share 16 columns. For each, these are the two that a lane
/// gets, counted from its first.
using ColumnOrder = std::array<int64_t, 4>;
} // namespace

/// Rounds to TF32, about to nearest. Unlike `cvt` or an integer addition, this
/// keeps every finite number finite and every NaN a NaN.
static Expr getBigPart(Expr x) {
  // It adds between 3/8 and 3/4 of the last place that the mask keeps.
  constexpr double kNudge = 1 + 0x3p-13;
  constexpr int64_t kIgnoredBits = 13;
  ImplicitLocOpBuilder &builder = x.getBuilder();
  Expr nudged{builder, LLVM::CallIntrinsicOp::create(
                           builder, x.getType(),
                           builder.getStringAttr("llvm.nvvm.mul.rz.f"),
                           ValueRange{x, x.like(kNudge)})
                           .getResult(0)};
  return nudged.bitcast(builder.getI32Type()) & -(1 << kIgnoredBits);
}

static SmallVector<Parts> readRun(Reader read, int64_t first, int64_t begin,
                                  int64_t end) {
  SmallVector<Parts> run;
  for (int64_t k = begin; k < end; k += kDepth) {
    Parts &parts = run.emplace_back();
    for (Expr x : read(first, k)) {
      Expr big = getBigPart(x);
      parts.big.push_back(big);
      parts.small.push_back(
          (x - big.bitcast(x.getType())).bitcast(big.getType()));
    }
  }
  return run;
}

/// Returns a lane's part of 16 x 16: four sums of each right operand. `floor`
/// is about the lowest finite number.
static SmallVector<Expr> multiplyRun(ArrayRef<Parts> left,
                                     ArrayRef<Parts> right, Expr floor) {
  SmallVector<Expr> sums(8, floor.like(0));
  auto add = [&](ArrayRef<Value> a, ArrayRef<Value> b) {
    for (int64_t half : {0, 1})
      multiplyAddSquares(MutableArrayRef(sums).slice(4 * half, 4), a,
                         b.slice(2 * half, 2), floor.getType());
  };
  for (auto [a, b] : llvm::zip_equal(left, right)) {
    add(a.small, b.big);
    add(a.big, b.small);
  }
  // The small part of an infinity is NaN. With a finite number in its place,
  // the big parts decide between an infinity and NaN.
  for (Expr &sum : sums)
    sum = max(floor, sum);
  for (auto [a, b] : llvm::zip_equal(left, right))
    add(a.big, b.big);
  return sums;
}

/// The lowest finite number, but for a last bit that depends on all `values`.
/// ptxas would start many runs at once, put off the additions that end them,
/// and spill. With this floor, a run cannot end before the last one is added.
static Expr getFloorAfter(ArrayRef<Expr> values, Expr lowest) {
  Type word = lowest.getBuilder().getI32Type();
  Expr bits = lowest.bitcast(word), mixed = bits.like(0);
  for (Expr value : values)
    mixed = mixed ^ value.bitcast(word);
  return ((bits & -2) | (mixed & 1)).bitcast(lowest.getType());
}

static void addProduct(Fragments &sum, int64_t depth, Reader readLeft,
                       Reader readRight, const ColumnOrder &order) {
  Expr lowest = sum.at(0, 0).like(double(std::numeric_limits<float>::lowest()));
  Expr floor = lowest;
  for (int64_t begin = 0; begin < depth; begin += kRunDepth) {
    int64_t end = std::min(begin + kRunDepth, depth);
    SmallVector<SmallVector<Parts>> left;
    for (int64_t m = 0; m < sum.getLayout().slots * kSquare; m += kStep)
      left.push_back(readRun(readLeft, m, begin, end));
    for (int64_t n = 0; n < sum.getColumns(); n += kStep) {
      SmallVector<Parts> right = readRun(readRight, n, begin, end);
      for (auto [index, rows] : llvm::enumerate(left)) {
        SmallVector<Expr> terms = multiplyRun(rows, right, floor), totals;
        for (auto [place, term] : llvm::enumerate(terms)) {
          Expr &total = sum.at(2 * index + place / 2 % 2,
                               n + order[place / 4 * 2 + place % 2]);
          total = matchPattern(Value(total), m_AnyZeroFloat()) ? term
                                                               : total + term;
          pin(total);
          totals.push_back(total);
        }
        floor = getFloorAfter(totals, lowest);
      }
    }
  }
}

void SplitTf32::multiplyAddTransposed(Fragments &sum, const SharedPanel &left,
                                      const SharedPanel &right) const {
  FragmentLayout::Origin origin = layout.getOrigin(kLasting);
  Expr lane = origin.lane, zero = lane.like(0);
  auto load = [&](const SharedPanel &panel, Corner corner, bool rowsFirst) {
    return llvm::map_to_vector<4>(
        loadSquares(panel, lane, corner, /*transpose=*/false, rowsFirst),
        [&](Value word) {
          return Expr(lane.getBuilder(), word).bitcast(panel.getElement());
        });
  };
  addProduct(
      sum, left.getColumns(),
      [&](int64_t m, int64_t k) {
        return load(left, {origin.warpRow, zero, m, k}, /*rowsFirst=*/true);
      },
      [&](int64_t n, int64_t k) {
        return load(right, {zero, zero, n, k}, /*rowsFirst=*/false);
      },
      {0, 1, kSquare, kSquare + 1});
}

void SplitTf32::multiplyAdd(Fragments &sum, Fragments &left,
                            const SharedPanel &right) const {
  // The order of the contracted index is free, so a lane's two columns of
  // `left` stand for q and q + 4, and it reads those rows of `right`. The
  // middle two of four lanes take theirs in reverse, which spreads each load
  // over all banks.
  FragmentLayout::Origin origin = layout.getOrigin(kLasting);
  Expr lane = origin.lane;
  Expr reversal = (lane ^ lane / 2) & 1, isReversed = equal(reversal, 1);
  Expr row = origin.column + reversal;
  // One instruction takes the even columns of 16 and another the odd ones, so
  // they share their loads. This order puts each sum into the lane that has it.
  Expr group = lane / FragmentLayout::kLanesPerRow;
  Expr column = group / 2 * 2 + group % 2 * kSquare;
  int64_t pairBytes = 2 * getByteWidth(right.getElement());
  addProduct(
      sum, right.getRows(),
      [&](int64_t m, int64_t k) {
        SmallVector<Expr, 4> values;
        for (int64_t odd : {0, 1})
          for (int64_t slot : {m / kSquare, m / kSquare + 1})
            values.push_back(select(isReversed, left.at(slot, k + 1 - odd),
                                    left.at(slot, k + odd)));
        return values;
      },
      [&](int64_t n, int64_t k) {
        Expr first = right.at(row, column, k, n).loadVector(2, pairBytes);
        Expr second = right.at(row ^ 1, column, k, n).loadVector(2, pairBytes);
        return SmallVector<Expr, 4>{first.getLane(0), second.getLane(0),
                                    first.getLane(1), second.getLane(1)};
      },
      {0, kSquare, 1, kSquare + 1});
}
