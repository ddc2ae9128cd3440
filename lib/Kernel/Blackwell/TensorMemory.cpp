//===- TensorMemory.cpp - Tiles between registers and tensor memory -------===//

#include "TensorMemory.h"

#include "Kernel/Hopper/Wgmma.h"
#include "Kernel/NVIDIA/InlinePtx.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::blackwell;
using nvidia::Fragments;
using nvidia::kSquare;
using nvidia::kWarpSize;

constexpr int64_t kLaneShift = 16;
/// ptxas refuses an instruction that has all the registers of the launch.
constexpr int64_t kMostRegisters = 64;

namespace {
/// One instruction moves a power of two of repetitions of this.
struct Shape {
  int64_t getRegisters() const { return lanes * columns / kWarpSize; }

  int64_t lanes, columns;
};
} // namespace

constexpr Shape kOwnLane{32, 1}, kSquares{16, 8}, kPairsOfSquares{16, 4},
    kQuadsOfSquares{16, 2};

/// Moves `repeats` shapes in each of `runs` runs of lanes. `locate` gives the
/// register with an index in a run. All are one statement, with the wait. In a
/// divided tile, a shape stands for a square.
static void transfer(bool isStore, Shape shape, Expr address, int64_t runs,
                     int64_t repeats, nvidia::Division division,
                     function_ref<Expr &(int64_t run, int64_t index)> locate) {
  ImplicitLocOpBuilder &builder = address.getBuilder();
  nvidia::InlinePtx ptx(builder);
  int64_t size = shape.getRegisters();
  SmallVector<std::string> names;
  for (int64_t run : llvm::seq(runs))
    for (int64_t index : llvm::seq(repeats * size))
      names.push_back(
          isStore ? ptx.read(locate(run, index))
                  : ptx.write(locate(run, index), builder.getF32Type()));
  std::string base = ptx.read(address), text = "{\n.reg .b32 at;\n";
  StringRef move = isStore ? "st" : "ld";
  bool isDivided = division.ways > 1;
  int64_t together =
      isDivided ? division.kRun / kSquare : kMostRegisters / size;
  for (int64_t run : llvm::seq(runs))
    for (int64_t first = 0, count; first < repeats; first += count) {
      count = llvm::bit_floor<uint64_t>(std::min(repeats - first, together));
      int64_t column = isDivided ? division.toOffset(first * kSquare)
                                 : first * shape.columns;
      std::string registers =
          "{" +
          llvm::join(ArrayRef(names).slice((run * repeats + first) * size,
                                           count * size),
                     ", ") +
          "}";
      text += llvm::formatv(
          "add.u32 at, {0}, {1};\ntcgen05.{2}.sync.aligned.{3}x{4}b.x{5}.b32 "
          "{6};\n",
          base, (run * shape.lanes << kLaneShift) + column, move, shape.lanes,
          32 * shape.columns, count,
          isStore ? "[at], " + registers : registers + ", [at]");
    }
  ptx.emit(text + "tcgen05.wait::" + move + ".sync.aligned;\n}");
}

/// Two slots have the rows of a run of lanes.
static void transferTile(bool isStore, Shape shape, Fragments &tile,
                         Expr address,
                         function_ref<Expr &(int64_t, int64_t)> locate) {
  const nvidia::FragmentLayout &layout = tile.getLayout();
  nvidia::FragmentLayout::Origin origin =
      layout.getOrigin(nvidia::Threads::Lifetime::Lasting);
  transfer(isStore, shape,
           address + (origin.warpRow % kLanes << kLaneShift) +
               origin.warpColumn,
           layout.slots / 2, tile.getColumns() / kSquare, tile, locate);
}

static void transferSquares(bool isStore, Tile &tile, Expr address) {
  auto &fragments = static_cast<Fragments &>(tile);
  transferTile(isStore, kSquares, fragments, address,
               [&](int64_t run, int64_t index) -> Expr & {
                 return fragments.at(2 * run + index / 2 % 2,
                                     index / 4 * kSquare + index % 2);
               });
}

void blackwell::readTile(Tile &tile, Expr address) {
  transferSquares(/*isStore=*/false, tile, address);
}

void blackwell::writeTile(Tile &tile, Expr address) {
  transferSquares(/*isStore=*/true, tile, address);
}

/// A word has four neighbouring columns of one row. Two lanes hold those of two
/// rows between them, and each gets one row.
static Expr gatherBytes(Fragments &tile, int64_t slot, int64_t column) {
  constexpr int64_t kLowerHalves = 0x5410, kUpperHalvesSwapped = 0x3276;
  const nvidia::Threads &threads = tile.getLayout().threads;
  Expr own = nvidia::packE4M3({tile.at(slot, column), tile.at(slot, column + 1),
                               tile.at(slot + 1, column),
                               tile.at(slot + 1, column + 1)});
  Expr isEven =
      equal(threads.getPlace(nvidia::Threads::Lifetime::Lasting).lane % 2, 0);
  return callIntrinsic(
      "llvm.nvvm.prmt", own.getType(),
      {own, threads.shuffleXor(own, 1),
       select(isEven, own.like(kLowerHalves), own.like(kUpperHalvesSwapped))});
}

void blackwell::writeOperand(Tile &tile, Type element, Expr address) {
  auto &fragments = static_cast<Fragments &>(tile);
  if (getByteWidth(element) == 1) {
    Expr word;
    return transferTile(/*isStore=*/true, kQuadsOfSquares, fragments, address,
                        [&](int64_t run, int64_t index) -> Expr & {
                          return word = gatherBytes(fragments, 2 * run,
                                                    index * kSquare);
                        });
  }
  hopper::PackedTile packed(tile, element);
  transferTile(
      /*isStore=*/true, kPairsOfSquares, fragments, address,
      [&](int64_t run, int64_t index) -> Expr & {
        return packed.words[index / 2 * packed.slots + 2 * run + index % 2];
      });
}

static void transferLane(bool isStore, Expr address,
                         MutableArrayRef<Expr> values) {
  nvidia::Threads warpgroup{address.getBuilder(), hopper::kWarpgroupWarps};
  Expr lane = warpgroup.getPlace().warp * kWarpSize;
  transfer(isStore, kOwnLane, address + (lane << kLaneShift), /*runs=*/1,
           values.size(), nvidia::Division(),
           [&](int64_t, int64_t index) -> Expr & { return values[index]; });
}

SmallVector<Expr> blackwell::readLane(Expr address, int64_t columns) {
  SmallVector<Expr> values(columns);
  transferLane(/*isStore=*/false, address, values);
  return values;
}

void blackwell::writeLane(Expr address, ArrayRef<Expr> values) {
  SmallVector<Expr> copies(values);
  transferLane(/*isStore=*/true, address, copies);
}

/// So many columns fill a warp's staging memory.
constexpr int64_t kPiece = 64;

void TensorSum::forEachPiece(function_ref<void(Tile &, int64_t)> visit) {
  for (int64_t first = 0; first < columns; first += kPiece)
    visit(*workgroup.createTile(kPiece), first);
}

void TensorSum::fill(double value) {
  forEachPiece([&](Tile &piece, int64_t first) {
    piece.fill(value);
    writeTile(piece, address + first);
  });
}

void TensorSum::update(function_ref<Expr(Expr, Element)> function) {
  forEachPiece([&](Tile &piece, int64_t first) {
    readTile(piece, address + first);
    piece.update([&](Expr value, Element at) {
      return function(value,
                      {at.slot, at.threadColumn, at.columnOffset + first});
    });
    writeTile(piece, address + first);
  });
}

void TensorSum::load(Matrix source, Expr rowCount) {
  forEachPiece([&](Tile &piece, int64_t first) {
    piece.load(source.sliceColumns(first, kPiece), rowCount);
    writeTile(piece, address + first);
  });
}

void TensorSum::store(Matrix destination, Expr rowCount) {
  forEachPiece([&](Tile &piece, int64_t first) {
    readTile(piece, address + first);
    piece.store(destination.sliceColumns(first, kPiece), rowCount);
  });
}

void PairedScores::updateAndSum(Rows &sums,
                                function_ref<Expr(Expr, Element)> function) {
  Expr first = layout.getOrigin().column;
  for (unsigned slot : llvm::seq<unsigned>(layout.slots)) {
    Expr total;
    for (int64_t column = 0; column < paddedColumns; column += kSquare) {
      Expr &low = at(slot, column), &high = at(slot, column + 1);
      Expr pair =
          function(nvidia::packVector({low, high}), {slot, first, column});
      low = pair.getLane(0);
      high = pair.getLane(1);
      total = column == 0 ? pair : total + pair;
    }
    sums[slot] = sums[slot] + (total.getLane(0) + total.getLane(1));
  }
}
