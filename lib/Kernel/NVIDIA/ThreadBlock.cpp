//===- ThreadBlock.cpp - A workgroup on an NVIDIA GPU ---------------------===//

#include "ThreadBlock.h"

#include "AtomicSum.h"
#include "Fma.h"
#include "InlinePtx.h"
#include "Kernel/Core/Elementary.h"
#include "MmaSync.h"
#include "Tilings.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::nvidia;

constexpr StringLiteral kSharedMemory = "shared_memory";

static Type getPointerType(MLIRContext *context, NVVM::NVVMMemorySpace space) {
  return LLVM::LLVMPointerType::get(context, llvm::to_underlying(space));
}

static std::unique_ptr<Matmul> createMatmul(const FragmentLayout &layout,
                                            Type element) {
  if (usesTensorCores(element))
    return std::make_unique<MmaSync>(layout);
  return std::make_unique<Fma>(layout);
}

ThreadBlock::ThreadBlock(Location loc, Tiling tiling, Type element)
    : Workgroup(loc, tiling, element, LLVM::LLVMVoidType::get(loc.getContext()),
                /*parameters=*/{}),
      threads{builder, tiling.warps}, layout(threads, tiling.rows),
      matmul(createMatmul(layout, element)),
      shared{{builder, LLVM::AddressOfOp::create(
                           builder,
                           getPointerType(loc.getContext(),
                                          NVVM::NVVMMemorySpace::Shared),
                           kSharedMemory)},
             builder.getI8Type()} {}

Expr ThreadBlock::takeParameter() {
  return {builder, function->front().addArgument(builder.getI64Type(),
                                                 builder.getLoc())};
}

Pointer ThreadBlock::toPointer(Expr parameter, Type pointee) {
  Type type =
      getPointerType(builder.getContext(), NVVM::NVVMMemorySpace::Global);
  return {{builder, LLVM::IntToPtrOp::create(builder, type, Value(parameter))},
          pointee};
}

void ThreadBlock::stopDevice() { emitPtx(builder, "membar.sys; trap;"); }

OwningOpRef<LLVM::LLVMFuncOp> ThreadBlock::finish(Expr) {
  LLVM::ReturnOp::create(builder, ValueRange());
  LLVM::LLVMFuncOp kernel = *function;
  kernel.setFunctionType(
      kernel.getFunctionType().clone(kernel.front().getArgumentTypes(),
                                     kernel.getFunctionType().getReturnType()));
  for (auto [index, attributes] : llvm::enumerate(parameterAttrs))
    kernel.setArgAttrs(index, attributes);
  kernel->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                  builder.getUnitAttr());
  kernel->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(),
                  builder.getDenseI32ArrayAttr(getThreadCount()));
  // Otherwise ptxas spills registers for an occupancy that shared memory
  // does not allow.
  kernel->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                  builder.getI32IntegerAttr(1));
  return std::move(function);
}

Expr ThreadBlock::foldTeam(Expr value, int64_t size, Combiner combine) {
  for (int64_t mask = 1; mask < std::min(size, kWarpSize); mask *= 2)
    value = combine(value, threads.shuffleXor(value, mask));
  int64_t warps = size / kWarpSize;
  if (warps <= 1)
    return value;
  int64_t bytes = getByteWidth(value.getType());
  Pointer parts =
      allocateShared(threads.warpCount * bytes, bytes).as(value.getType());
  Threads::Place place = threads.getPlace();
  when(equal(place.lane, 0), [&] { (parts + place.warp).store(value); });
  threads.synchronize();
  Expr part = place.warp / warps * warps + place.lane % warps;
  return foldTeam((parts + part).load(), warps, combine);
}

Expr ThreadBlock::foldAllThreads(Expr value, Combiner combine) {
  return foldTeam(value, kWarpSize, combine);
}

Workgroup::Tally ThreadBlock::countThreads(Expr condition) {
  Expr lanes(builder, NVVM::VoteSyncOp::create(builder, builder.getI32Type(),
                                               getInteger(-1), condition,
                                               NVVM::VoteSyncKind::ballot));
  Expr earlier = lanes & ((1 << threads.getPlace().lane) - 1);
  return {earlier.apply<LLVM::CtPopOp>(), lanes.apply<LLVM::CtPopOp>()};
}

Rows ThreadBlock::getRowIndices() {
  Expr first = layout.getOrigin().row;
  return llvm::map_to_vector(llvm::seq(layout.slots), [&](int64_t slot) {
    return first + slot * kSquare;
  });
}

Rows ThreadBlock::foldAcrossThreads(Rows rows, Combiner combine) {
  for (int64_t mask = 1; mask < FragmentLayout::kLanesPerRow; mask *= 2)
    for (Expr &row : rows)
      row = combine(row, threads.shuffleXor(row, mask));
  return rows;
}

Rows ThreadBlock::loadRows(Matrix source, Expr rowCount) {
  return llvm::map_to_vector(getRowIndices(), [&](Expr row) {
    return source.getRow(min(row, rowCount - 1)).load();
  });
}

void ThreadBlock::storeRows(Rows rows, Matrix destination, Expr rowCount) {
  Expr stores = isFirstOfRow();
  for (auto [value, row] : llvm::zip_equal(rows, getRowIndices()))
    when(stores & (row < rowCount),
         [&] { destination.getRow(row).store(value); });
}

std::unique_ptr<Tile> ThreadBlock::createTile(int64_t columns) {
  return std::make_unique<Fragments>(
      layout, scoreType, columns, matmul->getStep(),
      [this](int64_t stagingBytes) {
        scratchBytes = std::max(scratchBytes, stagingBytes);
        return shared;
      });
}

std::unique_ptr<ColumnValues> ThreadBlock::createColumnValues() {
  Pointer start =
      allocateShared(tiling.columns * getByteWidth(scoreType), kChunkBytes);
  return std::make_unique<SharedColumnValues>(threads, start.as(scoreType),
                                              tiling.columns);
}

std::unique_ptr<SharedSum> ThreadBlock::createSharedSum() {
  return std::make_unique<AtomicSum>(threads,
                                     createPanel(tiling.rows, tiling.columns));
}

void ThreadBlock::awaitPanels() {
  NVVM::CpAsyncWaitGroupOp::create(builder, /*n=*/0);
  threads.synchronize();
}

void ThreadBlock::multiplyTransposed(Tile &result, Panel &left, Panel &right) {
  result.fill(0);
  matmul->multiplyAddTransposed(static_cast<Fragments &>(result),
                                static_cast<SharedPanel &>(left),
                                static_cast<SharedPanel &>(right));
}

void ThreadBlock::multiplyAdd(Tile &sum, Tile &left, Panel &right) {
  matmul->multiplyAdd(static_cast<Fragments &>(sum),
                      static_cast<Fragments &>(left),
                      static_cast<SharedPanel &>(right));
}

Expr ThreadBlock::toUniform(Expr index) {
  return threads.readLane(Workgroup::toUniform(index), getInteger(0));
}

Expr ThreadBlock::exp2(Expr x) {
  if (getElementTypeOrSelf(x).isF64())
    return polynomialExp2(x);
  if (auto vector = dyn_cast<VectorType>(x.getType())) {
    auto lanes = llvm::map_to_vector(
        llvm::seq(vector.getNumElements()),
        [&](int64_t lane) -> Value { return exp2(x.getLane(lane)); });
    return {builder, vector::FromElementsOp::create(builder, vector, lanes)};
  }
  return {builder,
          LLVM::CallIntrinsicOp::create(
              builder, x.getType(),
              builder.getStringAttr("llvm.nvvm.ex2.approx.ftz"), Value(x))
              .getResult(0)};
}

Expr ThreadBlock::tanhOfScore(Expr x) {
  // The instruction has 11 bits, and f16 as many.
  if (!element.isBF16())
    return tanh(x);
  return {builder,
          LLVM::InlineAsmOp::create(
              builder, x.getType(), Value(x), "tanh.approx.f32 $0, $1;", "=f,f",
              /*has_side_effects=*/false, /*is_align_stack=*/false,
              LLVM::TailCallKind::None,
              /*asm_dialect=*/nullptr, /*operand_attrs=*/nullptr)
              .getRes()};
}

std::unique_ptr<SharedPanel> ThreadBlock::createPanel(int64_t rows,
                                                      int64_t columns) {
  Pointer start = allocateShared(SharedPanel::getBytes(element, rows, columns),
                                 SharedPanel::kAlignment);
  return std::make_unique<SharedPanel>(threads, start.as(element), rows,
                                       columns);
}

gpu::GPUModuleOp nvidia::createKernelModule(ImplicitLocOpBuilder &builder,
                                            const Target &target) {
  auto module = gpu::GPUModuleOp::create(
      builder, "kernels",
      NVVM::NVVMTargetAttr::get(builder.getContext(), /*optLevel=*/3,
                                target.getTriple(), target.processor,
                                target.features));
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(module.getBody());
  LLVM::GlobalOp::create(builder,
                         LLVM::LLVMArrayType::get(builder.getI8Type(), 0),
                         /*isConstant=*/false, LLVM::Linkage::External,
                         kSharedMemory, Attribute(), SharedPanel::kAlignment,
                         llvm::to_underlying(NVVM::NVVMMemorySpace::Shared));
  return module;
}
