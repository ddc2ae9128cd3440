//===- WarpSpecializedBlock.h - A producer and its consumers --------------===//
//
// The first warpgroups are the consumers, which share out the rows. One thread
// of the next issues all copies. Its second warp may be a *helper*, and another
// warpgroup a *helper group*. The block is persistent: it takes one of the
// launch's blocks after the other, so that the first copies of the next overlap
// with the end of the last.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_HOPPER_WARPSPECIALIZEDBLOCK_H
#define ATTN_LIB_KERNEL_HOPPER_WARPSPECIALIZEDBLOCK_H

#include "Kernel/Core/Launch.h"
#include "Kernel/NVIDIA/ThreadBlock.h"
#include "Schedules.h"
#include "StageQueue.h"

namespace mlir::attn::hopper {

constexpr int64_t kWarpgroupWarps = 4;
constexpr int64_t kWarpgroupThreads = kWarpgroupWarps * nvidia::kWarpSize;
constexpr int64_t kWarpRows = 16;
constexpr int64_t kMaxStages = 4;
constexpr int64_t kWarpgroupRows = kWarpgroupWarps * kWarpRows;

class WarpSpecializedBlock : public nvidia::ThreadBlock {
public:
  WarpSpecializedBlock(Location loc, const Target &target, Tiling tiling,
                       Type element);

  static WarpSpecializedBlock &of(Launch &launch) {
    assert(launch.getWorkgroup().isPersistent() &&
           "the workgroup is of another kind");
    return static_cast<WarpSpecializedBlock &>(launch.getWorkgroup());
  }

  /// Emits the roles. Each function is the work for one of the launch's blocks.
  void run(Launch &launch, function_ref<void()> produce,
           function_ref<void()> consume, function_ref<void()> help = nullptr,
           function_ref<void()> helpInGroup = nullptr);

  /// \name Before `run`
  /// @{
  /// The queues get their second and later stages in turn, as far as the shared
  /// memory goes.
  StageQueue &createQueue(int64_t maxStages, int64_t readerWarps);
  /// What is left once each queue has so many stages, or as many as it wants.
  int64_t countFreeBytes(int64_t stages) const;
  /// Spares the memory through which a warp stores its tiles. See `WarpTile`.
  void lendStaging(std::function<Pointer()> get) {
    getStaging = std::move(get);
  }
  /// Returns the address of a map of `tensor`, for boxes of this size.
  Expr takeTensorMap(const DeviceTensor &tensor, int64_t rows, int64_t columns);
  /// Makes the consumers take turns, so that one issues its products while
  /// another computes a softmax.
  void enableTurns() { hasTurns = true; }
  /// Leaves the producer the fewest registers that a thread can have.
  void starveProducer() { producerRegisters = 24; }
  /// A variable that lasts from one of the launch's blocks to the next.
  void keep(SmallVectorImpl<Expr> &variable) { lasting.push_back(&variable); }
  /// @}

  /// What every loop and branch must carry: the queues' positions, and all else
  /// that is kept.
  Carried getCarried() const { return lasting; }

  /// \name For consumers
  /// @{
  Expr getWarpgroup() const { return warp / kWarpgroupWarps; }
  Expr getWarp() const { return warp; }
  Expr getLane() const {
    return threads.getPlace(nvidia::Threads::Lifetime::Lasting).lane;
  }
  int64_t getWarpgroupCount() const { return tiling.warps / kWarpgroupWarps; }
  void awaitTurn();
  void passTurn();
  void synchronizeConsumers();
  /// @}

  /// One warp by itself, such as the helper.
  const nvidia::Threads &getLoneWarp() const { return loneWarp; }

  const Schedules *getSchedules() const override {
    return &SpecializedSchedules::get();
  }
  bool isPersistent() const override { return true; }
  bool fetchesBias() const override { return true; }
  /// Before `run`, the first of the launch's blocks that this one takes.
  Expr getBlockIndex() override {
    return current.empty() ? nvidia::ThreadBlock::getBlockIndex()
                           : current.front();
  }
  int64_t getThreadCount() const override {
    return threads.getCount() + (groupRegisters ? 2 : 1) * kWarpgroupThreads;
  }
  Expr getThreadIndex() override {
    return nvidia::Threads{builder, getThreadCount() / nvidia::kWarpSize}
        .getPlace()
        .index;
  }
  DenseI64ArrayAttr getTensorMaps() override {
    return builder.getDenseI64ArrayAttr(tensorMaps);
  }
  Expr toUniform(Expr index) override;
  Expr inAnyRow(const Rows &conditions) override;
  std::unique_ptr<Tile> createTile(int64_t columns) override;
  std::unique_ptr<Tile> createScores() override;

protected:
  /// All threads come to the first, before and after their first barrier. The
  /// consumers and the helper group come to the last, at their end.
  virtual void prepareRoles() {}
  virtual void beginRoles() {}
  virtual void endRoles() {}

  std::function<Pointer()> getStaging;
  /// For each thread of the producer's warpgroup and of the helper group. That
  /// only exists if it has any.
  int64_t producerRegisters, groupRegisters = 0;

private:
  void dealOutMemory();
  void setRegisters(int64_t count);
  int64_t countRegistersAtLaunch() const;
  void runProducer(Expr blockCount, function_ref<void()> produce);
  /// For whole warps, which work on the blocks that the producer takes.
  void follow(Expr blockCount, function_ref<void()> work);
  std::unique_ptr<Tile> createRegisters(int64_t columns, int64_t columnStep);

  /// Counts the blocks that were taken after each multiprocessor's first. The
  /// last count takes it back to zero.
  Pointer counter;
  Expr warp;
  nvidia::Threads loneWarp{builder, /*warpCount=*/1};
  int64_t sharedBytes;
  SmallVector<int64_t> tensorMaps;
  SmallVector<std::unique_ptr<StageQueue>> queues;
  Carried lasting;
  bool hasTurns = false, isProducing = false;

  /// The number of the launch's block, and how the producer hands on the next.
  SmallVector<Expr, 1> current;
  StageQueue *assignments = nullptr;
  Pointer assigned;
};

} // namespace mlir::attn::hopper

#endif // ATTN_LIB_KERNEL_HOPPER_WARPSPECIALIZEDBLOCK_H
