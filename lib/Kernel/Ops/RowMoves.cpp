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

  /// Comes after all else that is passed.
  void cover() { launch.coverRowsOf(covered); }
  /// `prepareRow` gets a batch entry, a head and a row, and returns what to do
  /// for each of its pieces. `narrow` has the columns and the smallest
  /// elements.
  void
  move(const DeviceTensor &narrow,
       function_ref<std::function<void(Piece)>(Expr, Expr, Expr)> prepareRow);

private:
  ImplicitLocOpBuilder host;
  Value covered;
  Launch launch;
};
} // namespace

void RowMover::move(
    const DeviceTensor &narrow,
    function_ref<std::function<void(Piece)>(Expr, Expr, Expr)> prepareRow) {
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
    std::function<void(Piece)> visit = prepareRow(block.batch, block.head, row);
    loop(zero, divideUp(pieces - lane, lanes), [&](Expr step) {
      visit(
          {workgroup, (step * lanes + lane) * size, size, /*isAligned=*/true});
    });
    if (rest != 0)
      when(equal(lane, 0), [&] {
        visit({workgroup, zero + pieces * size, rest, /*isAligned=*/false});
      });
  });
}

void attn::emitKernels(KernelModule &kernels, ZerosOp op) {
  auto type = cast<MemRefType>(op.getDestination().getType());
  if (type.getRank() > kFeatureDim &&
      ShapedType::isDynamic(type.getShape().back()))
    return emitElementZeros(kernels, op);
  RowMover mover(kernels, op, op.getDestination());
  DeviceTensor destination =
      mover.getLaunch().passTensor(op.getDestination(), ATTN_RT_WRITE);
  mover.cover();
  mover.move(destination, [&](Expr batch, Expr head, Expr row) {
    return [target =
                destination.getMatrix(batch, head).getRow(row)](Piece piece) {
      piece.store(target,
                  Expr::real(target.address.getBuilder(),
                             VectorType::get(piece.count, target.element), 0));
    };
  });
  mover.getLaunch().finish("attention_zeros");
}

template <typename RowsOp>
static void emitSubsetMove(KernelModule &kernels, RowsOp op, StringRef name,
                           bool adds) {
  constexpr bool kTakes = std::is_same_v<RowsOp, TakeOp>;
  RowMover mover(kernels, op,
                 (kTakes ? op.getDestinations() : op.getSources()).front());
  Launch &launch = mover.getLaunch();
  SmallVector<std::pair<DeviceTensor, DeviceTensor>, 0> pairs;
  for (auto [from, to] :
       llvm::zip_equal(op.getSources(), op.getDestinations())) {
    DeviceTensor source = launch.passTensor(from, ATTN_RT_READ);
    pairs.emplace_back(
        source,
        launch.passTensor(to, ATTN_RT_WRITE | (kTakes ? 0 : ATTN_RT_READ)));
  }
  auto findHead = launch.passLookup(op.getHeads(), op.getAllHeads());
  auto findRow = launch.passLookup(op.getRows(), op.getAllRows());
  mover.cover();
  for (auto &[source, destination] : pairs)
    mover.move(destination, [&](Expr batch, Expr head, Expr row) {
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
  launch.finish(name);
}

void attn::emitKernels(KernelModule &kernels, TakeOp op) {
  emitSubsetMove(kernels, op, "attention_take", /*adds=*/false);
}

void attn::emitKernels(KernelModule &kernels, PutOp op) {
  emitSubsetMove(kernels, op, "attention_put", op.getAdd());
}
