//===- Block.cpp - A block that is a producer and its consumers -----------===//

#include "Block.h"

#include "../NVIDIA/InlinePtx.h"
#include "WarpTile.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::nvidia;

/// Named barriers. Each consumer has one for its turn, from `kFirstTurn`.
constexpr int64_t kAllConsumers = 1, kFirstTurn = 2;
constexpr int64_t kAssignmentStages = 2;
constexpr int64_t kRegisterFile = 65536, kRegisterStep = 8;

hopper::Block::Block(Location loc, Plan plan, Type element)
    : nvidia::Block(loc, plan, element),
      counter(nvidia::Block::toPointer(nvidia::Block::takeParameter(),
                                       builder.getI32Type())),
      warp(nvidia::Block::toUniform(readAfresh(builder, "%tid.x") / kWarpSize)),
      staging(allocateShared(plan.warps * WarpTile::kStagingBytes,
                             SharedPanel::kAlignment)),
      producerRegisters(getWarpgroupCount() == 2 ? 40 : 32) {}

hopper::Ring &hopper::Block::createRing(int64_t stages) {
  Ring &ring = *rings.emplace_back(std::make_unique<Ring>(builder, stages));
  keep(ring.getPosition());
  return ring;
}

Expr hopper::Block::takeTensorMap(const DeviceTensor &tensor, int64_t rows,
                                  int64_t columns) {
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

void hopper::Block::run(Launch &launch, function_ref<void()> produce,
                        function_ref<void()> consume) {
  Expr blockCount = launch.passBlockCount();
  assignments = &createRing(kAssignmentStages);
  assigned =
      allocateShared(kAssignmentStages * sizeof(int32_t), sizeof(int32_t))
          .as(builder.getI32Type());
  for (std::unique_ptr<Ring> &ring : rings)
    ring->place(allocateShared(ring->getBytes(), Ring::kBarrierBytes));
  when(equal(readAfresh(builder, "%tid.x"), 0), [&] {
    for (std::unique_ptr<Ring> &ring : rings)
      ring->initialize(plan.warps);
    emitPtx(builder, "fence.mbarrier_init.release.cluster;");
  });
  threads.synchronize();

  current = {nvidia::Block::getBlockIndex()};
  keep(current);
  // The consumers share what the producer gives up.
  int64_t atLaunch =
      llvm::alignDown(kRegisterFile / getThreadCount(), kRegisterStep);
  int64_t consumerRegisters = llvm::alignDown(
      atLaunch + (atLaunch - producerRegisters) / getWarpgroupCount(),
      kRegisterStep);
  branch(
      warp < plan.warps, getCarried(),
      [&] {
        NVVM::SetMaxRegisterOp::create(builder, consumerRegisters,
                                       NVVM::SetMaxRegisterAction::increase);
        runConsumer(blockCount, consume);
      },
      [&] {
        NVVM::SetMaxRegisterOp::create(builder, producerRegisters,
                                       NVVM::SetMaxRegisterAction::decrease);
        when(equal(warp, plan.warps), getCarried(), [&] {
          when(electOneLane(builder), getCarried(),
               [&] { runProducer(blockCount, produce); });
        });
      });
}

void hopper::Block::runProducer(Expr blockCount, function_ref<void()> produce) {
  llvm::SaveAndRestore role(isProducing, true);
  repeat(builder, getCarried(), [&] {
    produce();
    Expr taken;
    InlinePtx ptx(builder);
    ptx.write(taken, builder.getI32Type());
    ptx.read(counter.address);
    ptx.emit("atom.global.add.u32 $0, [$1], 1;");
    current = {readAfresh(builder, "%nctaid.x") + taken};

    assignments->awaitEmpty();
    (assigned + assignments->getStage()).store(current.front());
    assignments->markFull();
    assignments->advance();
    return current.front().toUnsigned(blockCount.getType()) < blockCount;
  });
}

void hopper::Block::runConsumer(Expr blockCount, function_ref<void()> consume) {
  when(equal(getWarpgroup(), getWarpgroupCount() - 1), [&] { passTurn(); });
  repeat(builder, getCarried(), [&] {
    consume();
    assignments->awaitFull();
    current = {toUniform((assigned + assignments->getStage()).load())};
    assignments->markEmpty();
    assignments->advance();
    return current.front().toUnsigned(blockCount.getType()) < blockCount;
  });
  // No barrier is left half full.
  when(equal(getWarpgroup(), 0), [&] { awaitTurn(); });
}

void hopper::Block::awaitTurn() {
  if (hasTurns)
    emitPtx(builder, "bar.sync $0, " + Twine(2 * kWarpgroupThreads) + ";",
            getWarpgroup() + kFirstTurn);
}

void hopper::Block::passTurn() {
  if (hasTurns)
    emitPtx(builder, "bar.arrive $0, " + Twine(2 * kWarpgroupThreads) + ";",
            (getWarpgroup() + 1) % getWarpgroupCount() + kFirstTurn);
}

void hopper::Block::synchronizeConsumers() {
  emitPtx(builder, "bar.sync " + Twine(kAllConsumers) + ", " +
                       Twine(threads.getCount()) + ";");
}

Expr hopper::Block::toUniform(Expr index) {
  // The producer is a single thread, with no lanes to shuffle among.
  return isProducing ? index.to(builder.getI32Type())
                     : nvidia::Block::toUniform(index);
}

Expr hopper::Block::inAnyRow(const Rows &conditions) {
  // wgmma needs all lanes of a warp on one path.
  return {builder,
          NVVM::VoteSyncOp::create(builder, builder.getI1Type(), getInteger(-1),
                                   Workgroup::inAnyRow(conditions),
                                   NVVM::VoteSyncKind::any)};
}

std::unique_ptr<Tile> hopper::Block::createRegisters(int64_t columns,
                                                     int64_t columnStep) {
  return std::make_unique<WarpTile>(
      layout, scoreType, columns, columnStep,
      [this] { return staging + warp * WarpTile::kStagingBytes; });
}

std::unique_ptr<Tile> hopper::Block::createTile(int64_t columns) {
  // As wide as the panel of the product's right side.
  return createRegisters(columns, SharedPanel::padColumns(element, 1));
}

std::unique_ptr<Tile> hopper::Block::createScores() {
  return createRegisters(plan.columns, FragmentLayout::kSquare);
}
