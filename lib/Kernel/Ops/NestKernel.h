//===- NestKernel.h - The part of a kernel that computes a nest -----------===//

#ifndef ATTN_LIB_KERNEL_OPS_NESTKERNEL_H
#define ATTN_LIB_KERNEL_OPS_NESTKERNEL_H

#include "GenericBody.h"
#include "Nest.h"

namespace mlir::attn {

/// A thread computes a *chunk* of neighbouring columns at a time, as vectors.
/// Without reductions, the threads take the chunks of all rows in turn. With
/// them, a *team* of threads takes a row, and passes over it for each level.
class NestKernel {
public:
  /// The threads that a row has work for.
  static int64_t chooseTeamSize(const Nest &nest, int64_t width);

  /// Passes the buffers. A chunk has `width` columns. Unless the workgroup has
  /// lanes, rows must be whole chunks that are contiguous and aligned.
  NestKernel(Launch &launch, const Nest &nest, int64_t width);
  /// Passes all else, after the launch's last buffer.
  void passScalars();

  /// How many blocks the nest takes: on the host, and as the kernel's i32.
  Expr countBlocksOnHost() const;
  Expr countBlocks() const {
    return countBlocks(extents).to(builder.getI32Type());
  }
  void emit(Expr block);

private:
  /// A row or a chunk, and what has been computed for it.
  struct Scope {
    Scope() = default;
    Scope(ArrayRef<Expr> indices, Expr isInside)
        : indices(indices), isInside(isInside) {}

    /// A row has none for the columns, and a chunk has that of its first.
    SmallVector<Expr> indices;
    /// An i1, or a mask for a workgroup with lanes.
    Expr isInside;
    DenseMap<unsigned, SmallVector<Expr>> results;
    DenseMap<unsigned, Expr> loaded;
  };

  /// What blocks divide among them: rows for teams, and chunks otherwise.
  Expr countItems(ArrayRef<Expr> sizes) const;
  int64_t getItemsPerBlock() const;
  Expr countBlocks(ArrayRef<Expr> sizes) const {
    return divideUp(countItems(sizes), getItemsPerBlock());
  }
  Scope locateRow(Expr number, Expr isInside) const;
  /// Whether the last chunk of a row may have lanes to spare.
  bool hasShortChunk() const;
  Scope locateChunk(Expr number, Expr isInside, bool isWhole = false) const;

  Pointer locate(unsigned place, const Scope &scope) const;
  int64_t getAlignment(Pointer first) const;
  Expr load(unsigned place, const Scope &scope) const;
  void store(unsigned place, Expr value, const Scope &scope) const;

  Expr getOperand(OpOperand &operand, Scope &scope);
  /// With `part`, a reduction adds to that and not to its initial value.
  SmallVector<Expr> compute(unsigned step, Scope &scope,
                            std::optional<Expr> part = std::nullopt);
  Expr getResult(unsigned step, unsigned result, Scope &scope);

  /// Visits the chunks of this thread: all at once if they are kept, and
  /// otherwise one at a time in a loop.
  void passOverRow(SmallVectorImpl<Expr> &parts, ArrayRef<bool> areSums,
                   function_ref<void(MutableArrayRef<Scope>)> visit);
  void reduce(ArrayRef<unsigned> steps);
  /// Stores what the steps on elements, or else the others, leave behind.
  void finish(MutableArrayRef<Scope> scopes, bool ofElements);
  void emitRow(Expr number);

  Launch &launch;
  Workgroup &workgroup;
  ImplicitLocOpBuilder &builder;
  const Nest &nest;
  int64_t width, teamSize;
  SmallVector<GenericBody, 0> bodies;
  /// Of the places that are in memory.
  DenseMap<unsigned, DeviceArray> arrays;
  SmallVector<Expr> extents;

  Scope row;
  /// The thread's place in its team.
  Expr member;
  /// The chunks of a short row, which stay in registers between the levels.
  SmallVector<Scope, 0> kept;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_OPS_NESTKERNEL_H
