//===- ThreadBlock.h - A workgroup on an NVIDIA GPU -----------------------===//

#ifndef ATTN_LIB_KERNEL_NVIDIA_THREADBLOCK_H
#define ATTN_LIB_KERNEL_NVIDIA_THREADBLOCK_H

#include "Matmul.h"
#include "WideningPanel.h"
#include "attn/Kernel/Target.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::attn::nvidia {

/// Creates the module that the kernels of blocks go into.
gpu::GPUModuleOp createKernelModule(ImplicitLocOpBuilder &builder,
                                    const Target &target);

/// All its warps copy and compute, in step.
class ThreadBlock : public Workgroup {
public:
  /// With `splitsF32`, the products of f32 run on tensor cores.
  ThreadBlock(Location loc, const Target &target, Tiling tiling, Type element,
              bool splitsF32 = false);

  /// Makes the column panels take elements of one byte.
  void widenColumnPanels() { widens = true; }

  Expr takeParameter() override;
  Expr getBlockIndex() override { return readAfresh(builder, "%ctaid.x"); }
  Pointer toPointer(Expr parameter, Type pointee) override;
  int64_t getThreadCount() const override { return threads.getCount(); }
  int64_t countPerUnit() const override;
  Expr getThreadIndex() override { return threads.getPlace().index; }
  int64_t getRowAlignment(Type) const override { return kChunkBytes; }
  OwningOpRef<LLVM::LLVMFuncOp> finish(Expr) override;
  void stopDevice() override;

  Expr foldTeam(Expr value, int64_t size, Combiner combine) override;
  Expr foldAllThreads(Expr value, Combiner combine) override;
  std::pair<Expr, Expr> scanThreads(Expr value) override;
  void addToSums(Pointer sums, Expr offset, Expr term) override;
  Expr ballot(Expr condition) override;

  Rows getRowIndices() override;
  Expr getFirstOwnColumn() override {
    return scoreDivision.getFirstColumn(layout.getOrigin());
  }
  Rows foldAcrossThreads(Rows rows, Combiner combine) override;
  Expr foldAcrossRows(Expr value, Combiner combine) override;
  std::optional<int64_t> getSlotStride() const override { return kSquare; }
  Rows loadRows(Matrix source, Expr rowCount) override;
  void storeRows(Rows rows, Matrix destination, Expr rowCount) override;

  std::unique_ptr<Tile> createTile(int64_t columns) override;
  std::unique_ptr<Tile> createScores() override;
  std::unique_ptr<Panel> createRowPanel(int64_t columns) override {
    return createPanel(tiling.rows, columns);
  }
  std::unique_ptr<Panel> createColumnPanel(int64_t columns, PanelUse) override {
    return createPanel(tiling.columns, columns, widens);
  }
  std::unique_ptr<Panel> createAlternatingPanel(int64_t columns) override;
  std::unique_ptr<ColumnValues> createColumnValues() override;
  std::unique_ptr<SharedSum> createSharedSum() override;
  ElementReader shareColumns(Expr isNeeded,
                             std::function<Expr(Expr)> compute) override;
  void awaitPanels() override;
  void multiplyTransposed(Tile &result, Panel &left, Panel &right) override;
  void multiplyAdd(Tile &sum, Tile &left, Panel &right) override;

  Expr toUniform(Expr index) override;
  Expr exp2(Expr x) override;
  std::pair<Expr, double> tanhOfScore(Expr product, Expr scale,
                                      double cap) override;

  const Threads &getThreads() const { return threads; }
  /// Returns a pointer to bytes.
  Pointer allocateShared(int64_t bytes, int64_t alignment) {
    return shared + allocate(bytes, alignment);
  }

protected:
  Threads threads;
  FragmentLayout layout;
  Division scoreDivision;
  /// The attributes of the kernel's first parameters.
  SmallVector<DictionaryAttr> parameterAttrs;

private:
  std::unique_ptr<SharedPanel> createPanel(int64_t rows, int64_t columns,
                                           bool isWidening = false,
                                           int64_t copies = 1);
  /// Like `allocateShared`, but the pointer outlives the current loop or
  /// branch.
  Pointer allocateLasting(int64_t bytes);
  /// Makes the scores of each warp the sum of those of its team.
  void addAcrossTeam(Fragments &scores);

  std::unique_ptr<Matmul> matmul;
  Pointer shared;
  /// Through which a team exchanges its scores.
  std::optional<Pointer> exchange;
  bool widens = false;
  WideningPanel::Context widening;
};

} // namespace mlir::attn::nvidia

#endif // ATTN_LIB_KERNEL_NVIDIA_THREADBLOCK_H
