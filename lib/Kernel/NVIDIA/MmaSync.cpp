//===- MmaSync.cpp - Products on tensor cores, by mma.sync ----------------===//

#include "MmaSync.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::nvidia;

constexpr int64_t kStep = MmaSync::kStep;
constexpr auto kLasting = Threads::Lifetime::Lasting;

/// A 16 x 16 operand as four 8 x 8 squares. A left operand (m, k) has them in
/// the order (0, 0), (8, 0), (0, 8), (8, 8), and a right operand (k, n) too.
using Squares = SmallVector<Value, 4>;

namespace {
struct Corner {
  Expr warpRow, warpColumn;
  int64_t row, column;
};

/// Where the contracted index k runs in a panel.
enum class Order { KAlongRows, KDownRows };
} // namespace

static SmallVector<Value, 4> unpack(ImplicitLocOpBuilder &builder, Value four) {
  return llvm::map_to_vector<4>(llvm::seq<int64_t>(4), [&](int64_t index) {
    return Value(LLVM::ExtractValueOp::create(builder, four, index));
  });
}

static Type getFourOf(Type type) {
  return LLVM::LLVMStructType::getLiteral(type.getContext(),
                                          SmallVector<Type>(4, type));
}

/// The intrinsics take a pair of f16 as a vector, but one of bf16 as an i32.
static Value asOperand(ImplicitLocOpBuilder &builder, Value pair,
                       Type element) {
  Type type = element.isF16() ? Type(VectorType::get(2, element))
                              : builder.getI32Type();
  return builder.createOrFold<LLVM::BitcastOp>(type, pair);
}

/// Loads the operand whose corner is at the sum of a warp's and a constant row
/// and column. With `transpose`, each square is stored the other way round, and
/// with `rowsFirst` the second square lies below the first.
static Squares loadSquares(const SharedPanel &panel, Expr lane, Corner corner,
                           bool transpose, bool rowsFirst) {
  // Lane 8 j + r points at row r of square j.
  Expr second = lane & kSquare, third = lane / kStep * kSquare;
  Pointer rows =
      panel.at(corner.warpRow + lane % kSquare + (rowsFirst ? second : third),
               corner.warpColumn + (rowsFirst ? third : second), corner.row,
               corner.column);
  ImplicitLocOpBuilder &builder = lane.getBuilder();
  Value loaded = NVVM::LdMatrixOp::create(
      builder, getFourOf(builder.getI32Type()), rows.address, /*num=*/4,
      transpose ? NVVM::MMALayout::col : NVVM::MMALayout::row,
      NVVM::LdStMatrixShapeAttr::get(builder.getContext(), kSquare, kSquare),
      NVVM::LdStMatrixEltType::B16);
  return llvm::map_to_vector<4>(unpack(builder, loaded), [&](Value pair) {
    return asOperand(builder, pair, rows.element);
  });
}

static Squares loadLeft(const SharedPanel &panel, Expr lane, Corner corner,
                        Order order) {
  bool transpose = order == Order::KDownRows;
  return loadSquares(panel, lane, corner, transpose, /*rowsFirst=*/!transpose);
}

static Squares loadRight(const SharedPanel &panel, Expr lane, Corner corner,
                         Order order) {
  bool transpose = order == Order::KDownRows;
  return loadSquares(panel, lane, corner, transpose, /*rowsFirst=*/transpose);
}

/// Adds left[i] right to the 16 columns from `column` of each 16 rows i.
static void multiplySquares(Fragments &sum, int64_t column,
                            ArrayRef<Squares> left, const Squares &right,
                            Type element) {
  ImplicitLocOpBuilder &builder = sum.at(0, 0).getBuilder();
  auto type = element.isF16() ? NVVM::MMATypes::f16 : NVVM::MMATypes::bf16;
  for (int64_t half : {0, 1}) {
    for (auto [index, a] : llvm::enumerate(left)) {
      int64_t slot = 2 * index, first = column + half * kSquare;
      Expr *c[] = {&sum.at(slot, first), &sum.at(slot, first + 1),
                   &sum.at(slot + 1, first), &sum.at(slot + 1, first + 1)};
      Value d = NVVM::MmaOp::create(
          builder, getFourOf(builder.getF32Type()), a,
          ArrayRef(right).slice(2 * half, 2),
          SmallVector<Value>{*c[0], *c[1], *c[2], *c[3]},
          ArrayRef<int64_t>{kStep, kSquare, kStep}, /*b1Op=*/std::nullopt,
          /*intOverflow=*/std::nullopt, std::array{type, type},
          std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
      for (auto [variable, value] : llvm::zip_equal(c, unpack(builder, d)))
        *variable = {builder, value};
    }
  }
}

void MmaSync::multiplyAddTransposed(Fragments &sum, const SharedPanel &left,
                                    const SharedPanel &right) const {
  FragmentLayout::Origin origin = layout.getOrigin(kLasting);
  Expr lane = origin.lane, zero = lane.like(0);
  for (int64_t k = 0; k < left.getColumns(); k += kStep) {
    SmallVector<Squares> a;
    for (int64_t m = 0; m < layout.slots * kSquare; m += kStep)
      a.push_back(loadLeft(left, lane, {origin.warpRow, zero, m, k},
                           Order::KAlongRows));
    for (int64_t n = 0; n < right.getRows(); n += kStep)
      multiplySquares(
          sum, n, a,
          loadRight(right, lane, {zero, zero, n, k}, Order::KAlongRows),
          right.getElement());
  }
}

void MmaSync::multiplyAdd(Fragments &sum, Fragments &left,
                          const SharedPanel &right) const {
  Expr lane = layout.threads.getPlace(kLasting).lane, zero = lane.like(0);
  Type element = right.getElement();
  for (int64_t k = 0; k < right.getRows(); k += kStep) {
    // An accumulator already has the layout of a left operand.
    SmallVector<Squares> a(layout.slots / 2);
    for (int64_t column : {k, k + kSquare})
      for (int64_t slot : llvm::seq(layout.slots))
        a[slot / 2].push_back(asOperand(
            lane.getBuilder(), left.getPair(slot, column, element), element));
    for (int64_t n = 0; n < right.getColumns(); n += kStep)
      multiplySquares(
          sum, n, a,
          loadRight(right, lane, {zero, zero, k, n}, Order::KDownRows),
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
