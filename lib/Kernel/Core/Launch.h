//===- Launch.h - A kernel and the call that starts it --------------------===//

#ifndef ATTN_LIB_KERNEL_CORE_LAUNCH_H
#define ATTN_LIB_KERNEL_CORE_LAUNCH_H

#include "BlockList.h"
#include "KernelModule.h"
#include "attn/Dialect/Attn/IR/Positions.h"
#include "attn/Dialect/Runtime/Runtime.h"
#include "attn/abi.h"

namespace mlir::attn {

/// On the host: a dimension of a buffer, and its batch entries, heads and rows.
Expr getSize(ImplicitLocOpBuilder &host, Value buffer, int64_t dim);
std::array<Expr, 3> countRows(ImplicitLocOpBuilder &host, Value buffer);

/// On the host: a dense temporary in device memory, which the caller frees.
Value allocate(ImplicitLocOpBuilder &host, ArrayRef<Expr> sizes, Type element);

/// On the host: how many threads or multiprocessors the device has.
Expr countUnits(ImplicitLocOpBuilder &host);

/// Passes host values to a kernel while the kernel is being written, so that
/// the two sides cannot disagree about the parameters. Scalars arrive as i64.
class Launch {
public:
  /// The launch goes where `host` inserts.
  Launch(KernelModule &kernels, ImplicitLocOpBuilder &host, KernelShape shape)
      : kernels(kernels), host(host), shape(shape),
        workgroup(kernels.getBackend().createWorkgroup(host.getLoc(), shape)) {}

  /// Starts a kernel without products. Kernels run in the order of `finish`.
  Launch createHelper(KernelKind kind) const {
    return {kernels, host, KernelShape::withoutProducts(kind, shape.element)};
  }
  /// A temporary that is freed after this launch.
  Value allocate(ArrayRef<Expr> sizes, Type element);
  Value allocateWords(ArrayRef<Expr> sizes) {
    return allocate(sizes, host.getI32Type());
  }

  const KernelShape &getShape() const { return shape; }
  const Backend &getBackend() const { return kernels.getBackend(); }
  Workgroup &getWorkgroup() { return *workgroup; }
  ImplicitLocOpBuilder &getHost() { return host; }

  /// All tensors come before anything else. A null buffer gives nothing.
  std::optional<DeviceTensor> passOptional(Value buffer, int64_t access);
  DeviceTensor passTensor(Value buffer, int64_t access) {
    return *passOptional(buffer, access);
  }
  /// Is only read, and a static extent of 1 is broadcast.
  DeviceTensor passBroadcastTensor(Value buffer);
  /// A static extent of 1 is broadcast, and the last dimension is contiguous.
  DeviceArray passArray(Value buffer, int64_t access);
  /// Takes any strides, and never a copy.
  DeviceArray passView(Value buffer, int64_t access);
  /// The same for one that is only read. A static extent of 1 is broadcast.
  DeviceArray passBroadcastView(Value buffer);
  /// It counts as a tensor. The launch will have the list's blocks.
  void passBlockList(const BlockList &blocks);
  Expr passScalar(Value index);
  /// Rounds it to the score type.
  Expr passReal(double number);
  /// Passes a buffer's extent, or returns a constant for a static one.
  Expr passExtent(Value buffer, int64_t dim);
  /// A set that is known to be consecutive costs no division in the kernel.
  Positions<Expr> passSet(Value set);
  /// Gives a function from a local index of `subset` to that of `all`.
  std::function<Expr(Expr)> passLookup(Value subset, Value all);

  /// Divides i32s by a multiplication and a shift. A GPU keeps the quotient,
  /// and all addresses made from it, in registers that a warp shares.
  struct Divisor {
    /// Gives the quotient and the remainder.
    std::pair<Expr, Expr> divide(Expr dividend) const;

    Expr value, multiplier, shift;
  };
  Divisor passDivisor(Expr divisor);

  /// Makes the kernel fail the call if `isViolated` holds, in any lane. The
  /// kernel may run on, so what follows must be safe either way.
  void failIf(Expr isViolated, Location loc, const Twine &message);

  enum class Order { FirstRowsFirst, LastRowsFirst };

  /// Asks for a workgroup for each block of rows of each head and batch entry;
  /// the counts are host values. Neighbours have the same head, and so share
  /// its other operands in the cache.
  void coverRows(Expr batches, Expr heads, Expr rows, Order order);
  /// The same for the rows of a buffer, in their order.
  void coverRowsOf(Value buffer);
  /// Makes those rows start at `first`, a host value, and not at 0.
  void startAtRow(Expr first) { firstRow = passScalar(first); }
  /// Makes that order run through a section of `count` heads at a time, so
  /// that the longest blocks of all of them come first.
  void interleaveHeads(Expr count);
  /// Asks for `count` neighbouring workgroups in place of each.
  void cutIntoPieces(Expr count);
  /// Makes `getRowBlock` give what `map` makes of such a block. Its count may
  /// be less than 1.
  void mapBlocks(std::function<RowBlock(RowBlock)> map) {
    blockMap = std::move(map);
  }

  /// Ends a workgroup that has such a block.
  void skipEmptyBlock() {
    if (blockMap)
      workgroup->returnIf(getRowBlock().count < 1);
  }

  /// Lets only `count` workgroups, a host value, visit the blocks in turn.
  /// `visit` gets the i64 number of the workgroup.
  void shareBlocks(Expr count, function_ref<void(Expr)> visit);

  /// In place of all those, asks for a workgroup for each listed block.
  void coverList();
  /// Or lets just enough workgroups to fill the device visit them in turn, each
  /// as `parts` times. `visit` gets the i32 number of the part.
  void walkList(int64_t parts, function_ref<void(Expr)> visit);

  RowBlock getRowBlock();
  /// \name i32s
  /// @{
  Expr getPieceCount();
  /// See `ListedBlock`.
  Expr getPartialRow() { return readListed().partialRow; }
  /// @}
  Expr passBlockCount();

  /// Ends the kernel and emits its launch.
  void finish(StringRef name,
              std::optional<Expr> scoresComputed = std::nullopt);

private:
  KernelModule &kernels;
  ImplicitLocOpBuilder &host;
  KernelShape shape;
  std::unique_ptr<Workgroup> workgroup;
  SmallVector<Value> buffers, scalars, temporaries;
  SmallVector<int64_t> accesses, rowAlignments;

  DeviceArray passBuffer(Value buffer, int64_t access, int64_t rowAlignment);

  Order order = Order::FirstRowsFirst;
  /// The grid, as host values.
  Expr matrixCount, rowBlockCount, pieceCount;
  Expr countBlocks() const;
  /// The grid, as the kernel's parameters.
  Expr rowCount;
  std::optional<Expr> firstRow;
  Divisor blocksPerHead, headCount;
  std::optional<Divisor> pieces;

  /// The first section has the heads that are left over, so that a full one
  /// evens out the end.
  struct Sections {
    Expr firstSize;
    Divisor firstHeads, heads, blocks;
  };
  std::optional<Sections> sections;

  std::optional<BlockList> list;
  std::optional<DeviceBlockList> listed;
  /// The number of workgroups, as a host value, if it is not that of the rows'
  /// blocks; and the block that is visited.
  Expr sharedGrid, visited;
  std::function<RowBlock(RowBlock)> blockMap;
  ListedBlock readListed();

  /// The matrix of a block, and its place in the order of that one's blocks.
  std::pair<Expr, Expr> locate(Expr block) const;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_CORE_LAUNCH_H
