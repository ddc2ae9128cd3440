//===- RowMoves.cpp - Kernels that pack, unpack and clear rows ------------===//

#include "Moves.h"

#include "Kernel/Core/Launch.h"

using namespace mlir;
using namespace mlir::attn;

/// A thread moves this much of the narrower type at once.
constexpr int64_t kPieceBytes = 16;
/// On a GPU, so many threads share a row.
constexpr int64_t kThreadsPerRow = 8;

namespace {
/// Some consecutive elements of each row.
struct Piece {
  Expr load(Pointer row) const {
    return (row + column).loadVector(count, getAlignment(row));
  }
  void store(Pointer row, Expr value) const {
    (row + column).store(value.to(row.element), getAlignment(row));
  }
  int64_t getAlignment(Pointer row) const {
    return isAligned ? workgroup.getRowAlignment(row.element) : 0;
  }

  Workgroup &workgroup;
  Expr column;
  int64_t count;
  bool isAligned;
};

/// A kernel with a workgroup for each block of the rows of `covered`.
class RowMover {
public:
  RowMover(KernelModule &kernels, Operation *op, Value covered)
      : host(op->getLoc(), op), covered(covered),
        launch(kernels, host,
               KernelShape::withoutProducts(KernelKind::RowPass,
                                            getElementTypeOrSelf(covered))) {}

  Launch &getLaunch() { return launch; }

  /// `prepareRow` gets a batch entry, a head and a row, and returns what to do
  /// for each of its pieces. `narrow` has the columns and the smallest
  /// elements.
  void
  finish(StringRef name, const DeviceTensor &narrow,
         function_ref<std::function<void(Piece)>(Expr, Expr, Expr)> prepareRow);

private:
  ImplicitLocOpBuilder host;
  Value covered;
  Launch launch;
};
} // namespace

void RowMover::finish(
    StringRef name, const DeviceTensor &narrow,
    function_ref<std::function<void(Piece)>(Expr, Expr, Expr)> prepareRow) {
  auto [batches, heads, rows] = countRows(host, covered);
  launch.coverRows(batches, heads, rows, Launch::Order::FirstRowsFirst);
  Workgroup &workgroup = launch.getWorkgroup();
  RowBlock block = launch.getRowBlock();

  int64_t size = kPieceBytes / getByteWidth(narrow.start.element);
  int64_t pieces = narrow.columns / size, rest = narrow.columns % size;
  int64_t lanes =
      std::min(workgroup.getThreadCount(), pieces ? kThreadsPerRow : 1);
  int64_t teams = workgroup.getThreadCount() / lanes;
  Expr thread = workgroup.getThreadIndex();
  Expr team = thread / lanes, lane = thread % lanes, zero = thread.like(0);
  loop(zero, divideUp(block.count - team, teams), [&](Expr turn) {
    Expr row = block.first + (turn * teams + team).to(block.first.getType());
    std::function<void(Piece)> move = prepareRow(block.batch, block.head, row);
    loop(zero, divideUp(pieces - lane, lanes), [&](Expr step) {
      move({workgroup, (step * lanes + lane) * size, size, /*isAligned=*/true});
    });
    if (rest != 0)
      when(equal(lane, 0), [&] {
        move({workgroup, zero + pieces * size, rest, /*isAligned=*/false});
      });
  });
  launch.finish(name);
}

void attn::emitKernels(KernelModule &kernels, ZerosOp op) {
  auto type = cast<MemRefType>(op.getDestination().getType());
  if (type.getRank() > kFeatureDim &&
      ShapedType::isDynamic(type.getShape().back()))
    return emitElementZeros(kernels, op);
  RowMover mover(kernels, op, op.getDestination());
  DeviceTensor destination =
      mover.getLaunch().passTensor(op.getDestination(), ATTN_RT_WRITE);
  mover.finish(
      "attention_zeros", destination, [&](Expr batch, Expr head, Expr row) {
        return [target = destination.getMatrix(batch, head).getRow(row)](
                   Piece piece) {
          piece.store(target,
                      Expr::real(target.address.getBuilder(),
                                 VectorType::get(piece.count, target.element),
                                 0));
        };
      });
}

template <typename RowsOp>
static void emitSubsetMove(KernelModule &kernels, RowsOp op, StringRef name,
                           bool adds) {
  constexpr bool kTakes = std::is_same_v<RowsOp, TakeOp>;
  RowMover mover(kernels, op, kTakes ? op.getDestination() : op.getSource());
  DeviceTensor source =
      mover.getLaunch().passTensor(op.getSource(), ATTN_RT_READ);
  DeviceTensor destination = mover.getLaunch().passTensor(
      op.getDestination(), ATTN_RT_WRITE | (kTakes ? 0 : ATTN_RT_READ));
  auto findHead = mover.getLaunch().passLookup(op.getHeads(), op.getAllHeads());
  auto findRow = mover.getLaunch().passLookup(op.getRows(), op.getAllRows());
  mover.finish(name, destination, [&](Expr batch, Expr head, Expr row) {
    Pointer packed =
        (kTakes ? destination : source).getMatrix(batch, head).getRow(row);
    Pointer spread = (kTakes ? source : destination)
                         .getMatrix(batch, findHead(head))
                         .getRow(findRow(row));
    return [from = kTakes ? spread : packed, to = kTakes ? packed : spread,
            adds](Piece piece) {
      Expr value = piece.load(from);
      piece.store(to, adds ? piece.load(to).to(from.element) + value : value);
    };
  });
}

void attn::emitKernels(KernelModule &kernels, TakeOp op) {
  emitSubsetMove(kernels, op, "attention_take", /*adds=*/false);
}

void attn::emitKernels(KernelModule &kernels, PutOp op) {
  emitSubsetMove(kernels, op, "attention_put", op.getAdd());
}
