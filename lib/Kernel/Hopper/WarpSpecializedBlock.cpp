//===- WarpSpecializedBlock.cpp - A producer and its consumers ------------===//

#include "WarpSpecializedBlock.h"

#include "Kernel/NVIDIA/InlinePtx.h"
#include "WarpTile.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::hopper;
using namespace mlir::attn::nvidia;

/// Named barriers. Each consumer has one for its turn, from `kFirstTurn`.
constexpr int64_t kAllConsumers = 1, kFirstTurn = 2;
constexpr int64_t kAssignmentStages = 2;
constexpr int64_t kRegisterFile = 65536, kRegisterStep = 8;

WarpSpecializedBlock::WarpSpecializedBlock(Location loc, const Target &target,
                                           Tiling tiling, Type element)
    : nvidia::ThreadBlock(loc, target, tiling, element),
      producerRegisters(getWarpgroupCount() == 2 ? 40 : 32),
      counter(nvidia::ThreadBlock::toPointer(
          nvidia::ThreadBlock::takeParameter(), builder.getI32Type())),
      warp(nvidia::ThreadBlock::toUniform(readAfresh(builder, "%tid.x") /
                                          kWarpSize)),
      sharedBytes(target.sharedBytes) {}

StageQueue &WarpSpecializedBlock::createQueue(int64_t maxStages,
                                              int64_t readerWarps) {
  assert(current.empty() && "run has placed the barriers already");
  StageQueue &queue = *queues.emplace_back(
      std::make_unique<StageQueue>(builder, maxStages, readerWarps));
  keep(queue.getPosition());
  return queue;
}

Expr WarpSpecializedBlock::takeTensorMap(const DeviceTensor &tensor,
                                         int64_t rows, int64_t columns) {
  constexpr int64_t kMapBytes = 128, kMapAlignment = 64;
  unsigned index = parameterAttrs.size();
  tensorMaps.append({tensor.operand, rows, columns});
  parameterAttrs.push_back(builder.getDictionaryAttr(
      {builder.getNamedAttr(LLVM::LLVMDialect::getByValAttrName(),
                            TypeAttr::get(LLVM::LLVMArrayType::get(
                                builder.getI8Type(), kMapBytes))),
       builder.getNamedAttr(LLVM::LLVMDialect::getAlignAttrName(),
                            builder.getI64IntegerAttr(kMapAlignment)),
       builder.getNamedAttr(NVVM::NVVMDialect::getGridConstantAttrName(),
                            builder.getUnitAttr())}));
  return {builder, function->front().insertArgument(
                       index, builder.getType<LLVM::LLVMPointerType>(),
                       builder.getLoc())};
}

int64_t WarpSpecializedBlock::countFreeBytes(int64_t stages) const {
  // One step of alignment holds the barriers and the assignments.
  int64_t bytes = sharedBytes - SharedPanel::kAlignment -
                  llvm::alignTo(scratchBytes, SharedPanel::kAlignment);
  if (!getStaging)
    bytes -= tiling.warps * WarpTile::kStagingBytes;
  for (const std::unique_ptr<StageQueue> &queue : queues)
    bytes -= std::min(stages, queue->maxStages) * queue->stageBytes;
  return bytes;
}

void WarpSpecializedBlock::dealOutMemory() {
  int64_t free = countFreeBytes(/*stages=*/1);
  for (int64_t stages : llvm::seq_inclusive<int64_t>(2, kMaxStages))
    for (std::unique_ptr<StageQueue> &queue : queues)
      if (stages <= queue->maxStages && queue->stageBytes <= free) {
        queue->stages = stages;
        free -= queue->stageBytes;
      }
  assignments->stages = kAssignmentStages;

  if (!getStaging) {
    Pointer staging = allocateShared(tiling.warps * WarpTile::kStagingBytes,
                                     SharedPanel::kAlignment);
    getStaging = [=, this] { return staging + warp * WarpTile::kStagingBytes; };
  }
  for (std::unique_ptr<StageQueue> &queue : queues)
    queue->placeBuffer(allocateShared(queue->stages * queue->stageBytes,
                                      SharedPanel::kAlignment));
  for (std::unique_ptr<StageQueue> &queue : queues)
    queue->placeBarriers(
        allocateShared(queue->getBarrierBytes(), StageQueue::kBarrierBytes));
  assigned =
      allocateShared(kAssignmentStages * sizeof(int32_t), sizeof(int32_t))
          .as(builder.getI32Type());
}

int64_t WarpSpecializedBlock::countRegistersAtLaunch() const {
  return llvm::alignDown(kRegisterFile / getThreadCount(), kRegisterStep);
}

void WarpSpecializedBlock::setRegisters(int64_t count) {
  NVVM::SetMaxRegisterOp::create(builder, count,
                                 count > countRegistersAtLaunch()
                                     ? NVVM::SetMaxRegisterAction::increase
                                     : NVVM::SetMaxRegisterAction::decrease);
}

void WarpSpecializedBlock::run(Launch &launch, function_ref<void()> produce,
                               function_ref<void()> consume,
                               function_ref<void()> help,
                               function_ref<void()> helpInGroup) {
  Expr blockCount = launch.passBlockCount();
  assignments =
      &createQueue(kAssignmentStages, tiling.warps + (help ? 1 : 0) +
                                          (helpInGroup ? kWarpgroupWarps : 0));
  dealOutMemory();
  when(equal(readAfresh(builder, "%tid.x"), 0), [&] {
    for (std::unique_ptr<StageQueue> &queue : queues)
      queue->initialize();
    emitPtx(builder, "fence.mbarrier_init.release.cluster;");
  });
  prepareRoles();
  threads.synchronize();
  beginRoles();

  current = {nvidia::ThreadBlock::getBlockIndex()};
  keep(current);
  auto runConsumers = [&] {
    // They share what the others give up.
    int64_t all =
        countRegistersAtLaunch() * getThreadCount() / kWarpgroupThreads;
    setRegisters(llvm::alignDown((all - producerRegisters - groupRegisters) /
                                     getWarpgroupCount(),
                                 kRegisterStep));
    when(equal(getWarpgroup(), getWarpgroupCount() - 1), [&] { passTurn(); });
    follow(blockCount, consume);
    // No barrier is left half full.
    when(equal(getWarpgroup(), 0), [&] { awaitTurn(); });
    endRoles();
  };
  auto runProducerGroup = [&] {
    setRegisters(producerRegisters);
    auto runFirstWarp = [&] {
      when(equal(warp, tiling.warps), getCarried(), [&] {
        when(electOneLane(builder), getCarried(),
             [&] { runProducer(blockCount, produce); });
      });
    };
    branch(
        help ? equal(warp, tiling.warps + 1) : getBoolean(false), getCarried(),
        [&] { follow(blockCount, help); }, runFirstWarp);
  };
  auto runHelperGroup = [&] {
    setRegisters(groupRegisters);
    follow(blockCount, helpInGroup);
    endRoles();
  };
  branch(warp < tiling.warps, getCarried(), runConsumers, [&] {
    branch(helpInGroup ? getWarpgroupCount() < getWarpgroup()
                       : getBoolean(false),
           getCarried(), runHelperGroup, runProducerGroup);
  });
}

void WarpSpecializedBlock::runProducer(Expr blockCount,
                                       function_ref<void()> produce) {
  llvm::SaveAndRestore role(isProducing, true);
  repeat(builder, getCarried(), [&] {
    produce();
    Expr taken;
    InlinePtx ptx(builder);
    ptx.write(taken, builder.getI32Type());
    ptx.read(counter.address);
    ptx.read(blockCount.to(builder.getI32Type()) - 1);
    ptx.emit("atom.global.inc.u32 $0, [$1], $2;");
    current = {readAfresh(builder, "%nctaid.x") + taken};

    assignments->awaitEmpty();
    (assigned + assignments->getStage()).store(current.front());
    assignments->markFull();
    assignments->advance();
    return current.front().toUnsigned(blockCount.getType()) < blockCount;
  });
}

void WarpSpecializedBlock::follow(Expr blockCount, function_ref<void()> work) {
  repeat(builder, getCarried(), [&] {
    work();
    assignments->awaitFull();
    current = {toUniform((assigned + assignments->getStage()).load())};
    assignments->markEmpty();
    assignments->advance();
    return current.front().toUnsigned(blockCount.getType()) < blockCount;
  });
}

void WarpSpecializedBlock::awaitTurn() {
  assert(!isProducing && "only consumers meet at this barrier");
  if (hasTurns)
    emitPtx(builder, "bar.sync $0, " + Twine(2 * kWarpgroupThreads) + ";",
            getWarpgroup() + kFirstTurn);
}

void WarpSpecializedBlock::passTurn() {
  assert(!isProducing && "only consumers meet at this barrier");
  if (hasTurns)
    emitPtx(builder, "bar.arrive $0, " + Twine(2 * kWarpgroupThreads) + ";",
            (getWarpgroup() + 1) % getWarpgroupCount() + kFirstTurn);
}

void WarpSpecializedBlock::synchronizeConsumers() {
  assert(!isProducing && "only consumers meet at this barrier");
  emitPtx(builder, "bar.sync " + Twine(kAllConsumers) + ", " +
                       Twine(threads.getCount()) + ";");
}

Expr WarpSpecializedBlock::toUniform(Expr index) {
  // The producer is a single thread, with no lanes to shuffle among.
  return isProducing ? index.to(builder.getI32Type())
                     : nvidia::ThreadBlock::toUniform(index);
}

Expr WarpSpecializedBlock::inAnyRow(const Rows &conditions) {
  // wgmma needs all lanes of a warp on one path.
  return {builder,
          NVVM::VoteSyncOp::create(builder, builder.getI1Type(), getInteger(-1),
                                   Workgroup::inAnyRow(conditions),
                                   NVVM::VoteSyncKind::any)};
}

std::unique_ptr<Tile>
WarpSpecializedBlock::createRegisters(int64_t columns, int64_t columnStep) {
  return std::make_unique<WarpTile>(layout, scoreType, columns, columnStep,
                                    getStaging);
}

std::unique_ptr<Tile> WarpSpecializedBlock::createTile(int64_t columns) {
  // As wide as the panel of the product's right side.
  return createRegisters(columns, SharedPanel::padColumns(element, 1));
}

std::unique_ptr<Tile> WarpSpecializedBlock::createScores() {
  return createRegisters(tiling.columns, nvidia::kSquare);
}
