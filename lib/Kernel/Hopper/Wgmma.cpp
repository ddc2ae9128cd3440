//===- Wgmma.cpp - Products on tensor cores, by wgmma ---------------------===//

#include "Wgmma.h"

#include "Kernel/NVIDIA/InlinePtx.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::hopper;
using nvidia::Fragments;
using nvidia::InlinePtx;
using nvidia::SharedPanel;

constexpr int64_t kStep = 16;
using nvidia::kSquare;
/// Of a packed tile, for each step.
constexpr int64_t kStepWords = 4;
/// A descriptor counts in units of this many bytes.
constexpr int64_t kUnit = 16;

/// The terms of a step.
static int64_t getStep(Type element) { return 32 / getByteWidth(element); }

static int64_t getStripBytes(const SharedPanel &panel) {
  return panel.getStripSize() * getByteWidth(panel.getElement());
}

static SharedOperand describe(const SharedPanel &panel, Expr byteOffset,
                              int64_t leadingBytes, bool isTransposed) {
  int64_t stripBytes = getStripBytes(panel);
  uint32_t swizzleCode = stripBytes == 128 ? 1 : 2;
  Expr address =
      nvidia::getSharedAddress(panel.getStart().address) + byteOffset;
  return {address / kUnit + (leadingBytes / kUnit << 16),
          static_cast<uint32_t>(kSquare * stripBytes / kUnit) | swizzleCode
                                                                    << 30,
          {},
          isTransposed,
          panel.getElement()};
}

static Expr orZero(std::optional<Expr> index, const SharedPanel &panel) {
  ImplicitLocOpBuilder &builder = panel.getStart().address.getBuilder();
  return index ? *index : Expr::constant(builder, builder.getI32Type(), 0);
}

SharedOperand SharedOperand::alongRows(const SharedPanel &panel, int64_t depth,
                                       std::optional<Expr> firstRow) {
  int64_t stripBytes = getStripBytes(panel), size = panel.getStripSize();
  SharedOperand operand =
      describe(panel, orZero(firstRow, panel) * stripBytes,
               /*leadingBytes=*/kUnit, /*isTransposed=*/false);
  for (int64_t k = 0; k < depth; k += getStep(panel.getElement()))
    operand.offsets.push_back((k / size * panel.getRows() * stripBytes +
                               k % size * getByteWidth(panel.getElement())) /
                              kUnit);
  return operand;
}

SharedOperand SharedOperand::downRows(const SharedPanel &panel,
                                      std::optional<Expr> firstColumn) {
  int64_t stripBytes = getStripBytes(panel);
  int64_t betweenStrips = panel.getRows() * stripBytes;
  Expr column = orZero(firstColumn, panel);
  SharedOperand operand = describe(
      panel,
      column / panel.getStripSize() * betweenStrips +
          column % panel.getStripSize() * getByteWidth(panel.getElement()),
      betweenStrips, /*isTransposed=*/true);
  for (int64_t k = 0; k < panel.getRows(); k += getStep(panel.getElement()))
    operand.offsets.push_back(k * stripBytes / kUnit);
  return operand;
}

PackedTile::PackedTile(Tile &tile, Type element) {
  auto &fragments = static_cast<Fragments &>(tile);
  slots = fragments.getLayout().slots;
  division = fragments;
  int64_t step = getStep(element) / 2;
  for (int64_t column = 0; column < fragments.getColumns(); column += step) {
    for (int64_t slot : llvm::seq(slots)) {
      if (step > kSquare) {
        auto at = [&](int64_t i) { return fragments.at(slot, column + i); };
        words.push_back(
            nvidia::packE4M3({at(0), at(1), at(kSquare), at(kSquare + 1)}));
        continue;
      }
      Expr pair = fragments.getPair(slot, column, element);
      ImplicitLocOpBuilder &builder = pair.getBuilder();
      words.emplace_back(
          builder,
          LLVM::BitcastOp::create(builder, builder.getI32Type(), Value(pair)));
    }
  }
}

void PackedTile::unpackTo(Tile &tile, Type element) {
  // LLVM would use what it has rounded, and so keep that in registers.
  SmallVector<Expr> opaque = words;
  nvidia::pin(opaque);
  tile.update([&](Expr, Element at) {
    return nvidia::widenHalf(opaque[at.columnOffset / kSquare * 2 + at.slot],
                             at.columnOffset % 2, element);
  });
}

void PackedTile::copyTo(const SharedPanel &panel, Expr row, Expr column,
                        Expr lane) const {
  for (int64_t square = 0; square < std::ssize(words) / slots; square += 2)
    for (int64_t slot = 0; slot < slots; slot += 2) {
      // Lane 8 j + r points at row r of square j.
      Pointer place =
          panel.at(row + lane % kStep, column + lane / kStep * kSquare,
                   slot * kSquare, division.toOffset(square * kSquare));
      ArrayRef<Expr> own = ArrayRef(words).drop_front(square * slots + slot);
      nvidia::emitPtx(
          lane.getBuilder(),
          "stmatrix.sync.aligned.m8n8.x4.shared.b16 [$0], {$1, $2, $3, $4};",
          {place.address, own[0], own[1], own[slots], own[slots + 1]});
    }
}

namespace {
/// The steps of a product are one statement, so that LLVM puts no copy of a
/// register between them, which would make ptxas wait for each.
class Product {
public:
  Product(Tile &result, bool accumulates, const SharedOperand &right);

  /// Returns the name of the descriptor, after text that sets it for `step`.
  std::string describe(StringRef name, StringRef low,
                       const SharedOperand &operand, size_t step);
  /// `getLeft` gives the left operand of a step.
  void emit(function_ref<std::string(size_t)> getLeft, StringRef leftTranspose);

  InlinePtx ptx;

private:
  Fragments &result;
  bool accumulates;
  const SharedOperand &right;
  SmallVector<std::string> registers;
  std::string text;
};
} // namespace

Product::Product(Tile &tile, bool accumulates, const SharedOperand &right)
    : ptx(right.low.getBuilder()), result(static_cast<Fragments &>(tile)),
      accumulates(accumulates), right(right) {
  Type f32 = right.low.getBuilder().getF32Type();
  for (Expr &variable : result.getRegisters())
    registers.push_back(accumulates ? ptx.update(variable)
                                    : ptx.write(variable, f32));
}

std::string Product::describe(StringRef name, StringRef low,
                              const SharedOperand &operand, size_t step) {
  text += llvm::formatv("add.u32 low, {0}, {1};\nmov.b32 high, {2};\n"
                        "mov.b64 {3}, {{low, high};\n",
                        low, operand.offsets[step], operand.high, name);
  return name.str();
}

void Product::emit(function_ref<std::string(size_t)> getLeft,
                   StringRef leftTranspose) {
  std::string low = ptx.read(right.low);
  bool hasEightBits = getByteWidth(right.element) == 1;
  StringRef type = hasEightBits            ? "e4m3"
                   : right.element.isF16() ? "f16"
                                           : "bf16";
  std::string transposes =
      hasEightBits
          ? ""
          : llvm::formatv(", {0}{1:d}", leftTranspose, right.isTransposed)
                .str();
  text =
      "{\n.reg .b32 low, high;\n.reg .b64 a, b;\nwgmma.fence.sync.aligned;\n";
  for (size_t step : llvm::seq(right.offsets.size())) {
    std::string a = getLeft(step), b = describe("b", low, right, step);
    text += llvm::formatv(
        "wgmma.mma_async.sync.aligned.m64n{0}k{1}.f32.{2}.{2} "
        "{{{3}}, {4}, {5}, {6:d}, 1, 1{7};\n",
        result.getColumns(), getStep(right.element), type,
        llvm::join(registers, ", "), a, b, accumulates || step > 0, transposes);
  }
  ptx.emit(text + "wgmma.commit_group.sync.aligned;\n}");
}

void hopper::issueProduct(Tile &result, const SharedOperand &left,
                          const SharedOperand &right) {
  Product product(result, /*accumulates=*/false, right);
  std::string low = product.ptx.read(left.low);
  product.emit(
      [&](size_t step) { return product.describe("a", low, left, step); },
      left.isTransposed ? "1, " : "0, ");
}

void hopper::issueTransposed(WarpSpecializedBlock &block, Tile &result,
                             const SharedPanel &left, const SharedPanel &right,
                             int64_t depth) {
  issueProduct(result,
               SharedOperand::alongRows(left, depth,
                                        block.getWarpgroup() * kWarpgroupRows),
               SharedOperand::alongRows(right, depth));
}

static void issueFromRegisters(Tile &result, bool accumulates,
                               const PackedTile &left,
                               const SharedOperand &right) {
  Product product(result, accumulates, right);
  auto words = llvm::map_to_vector(
      left.words, [&](Expr word) { return product.ptx.read(word); });
  product.emit(
      [&](size_t step) {
        return "{" +
               llvm::join(ArrayRef(words).slice(step * kStepWords, kStepWords),
                          ", ") +
               "}";
      },
      /*leftTranspose=*/"");
}

void hopper::issueMultiplyAdd(Tile &sum, const PackedTile &left,
                              const SharedPanel &right) {
  issueFromRegisters(sum, /*accumulates=*/true, left,
                     SharedOperand::downRows(right));
}

void hopper::issueTransposed(Tile &result, const PackedTile &left,
                             const SharedPanel &right) {
  issueFromRegisters(result, /*accumulates=*/false, left,
                     SharedOperand::alongRows(right, right.getColumns()));
}

void hopper::awaitProducts(int64_t pending, ArrayRef<Tile *> finished) {
  auto getRegisters = [](Tile *tile) {
    return static_cast<Fragments *>(tile)->getRegisters();
  };
  nvidia::emitPtx(getRegisters(finished.front()).front().getBuilder(),
                  "wgmma.wait_group.sync.aligned " + Twine(pending) + ";");
  for (Tile *tile : finished)
    nvidia::pin(getRegisters(tile));
}

void hopper::publishSharedStores(ImplicitLocOpBuilder &builder) {
  nvidia::emitPtx(builder, "fence.proxy.async.shared::cta;");
}
