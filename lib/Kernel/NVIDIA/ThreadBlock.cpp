//===- ThreadBlock.cpp - A workgroup on an NVIDIA GPU ---------------------===//

#include "ThreadBlock.h"

#include "AtomicSum.h"
#include "Fma.h"
#include "InlinePtx.h"
#include "Kernel/Core/Elementary.h"
#include "MmaSync.h"
#include "SplitTf32.h"
#include "Tilings.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::nvidia;

constexpr StringLiteral kSharedMemory = "shared_memory";

static Type getPointerType(MLIRContext *context, NVVM::NVVMMemorySpace space) {
  return LLVM::LLVMPointerType::get(context, llvm::to_underlying(space));
}

static std::unique_ptr<Matmul> createMatmul(const FragmentLayout &layout,
                                            Type element, bool splitsF32) {
  if (splitsF32)
    return std::make_unique<SplitTf32>(layout);
  if (usesTensorCores(element))
    return std::make_unique<MmaSync>(layout);
  return std::make_unique<Fma>(layout);
}

ThreadBlock::ThreadBlock(Location loc, const Target &target, Tiling tiling,
                         Type element, bool splitsF32)
    : Workgroup(loc, tiling, element, LLVM::LLVMVoidType::get(loc.getContext()),
                /*parameters=*/{}),
      threads{builder, tiling.warps},
      layout(threads, tiling.rows, tiling.teamSize),
      matmul(createMatmul(layout, element, splitsF32)),
      shared{{builder, LLVM::AddressOfOp::create(
                           builder,
                           getPointerType(loc.getContext(),
                                          NVVM::NVVMMemorySpace::Shared),
                           kSharedMemory)},
             builder.getI8Type()},
      widening{[this](int64_t bytes) { return allocateLasting(bytes); },
               /*convertsE4M3=*/target.level >= 90} {
  // The runtime lets such a kernel start while the one before it still runs.
  if (target.overlapsLaunches())
    emitPtx(builder, "griddepcontrol.wait;\ngriddepcontrol.launch_dependents;");
}

int64_t ThreadBlock::countPerUnit() const {
  // Two for each scheduler.
  constexpr int64_t kBusyWarps = 8;
  return divideUp(kBusyWarps, tiling.warps);
}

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

std::pair<Expr, Expr> ThreadBlock::scanThreads(Expr value) {
  Threads::Place place = threads.getPlace();
  Expr through = value;
  for (int64_t distance = 1; distance < kWarpSize; distance *= 2)
    through = through +
              select(distance <= place.lane,
                     threads.readLane(through, max(place.lane - distance, 0)),
                     value.like(0));
  Expr before = through - value,
       total = threads.readLane(through, getInteger(kWarpSize - 1));
  if (threads.warpCount == 1)
    return {before, total};

  Pointer totals =
      allocateLasting(threads.warpCount * sizeof(int32_t)).as(value.getType());
  when(equal(place.lane, 0), [&] { (totals + place.warp).store(total); });
  threads.synchronize();
  total = value.like(0);
  for (int64_t warp : llvm::seq(threads.warpCount)) {
    before = select(equal(place.warp, warp), before + total, before);
    total = total + (totals + warp).load();
  }
  threads.synchronize();
  return {before, total};
}

void ThreadBlock::addToSums(Pointer sums, Expr offset, Expr term) {
  when(equal(term, 0) ^ 1, [&] { addAtomically(sums + offset, term); });
}

Expr ThreadBlock::ballot(Expr condition) {
  return {builder, NVVM::VoteSyncOp::create(builder, builder.getI32Type(),
                                            getInteger(-1), condition,
                                            NVVM::VoteSyncKind::ballot)};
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

Expr ThreadBlock::foldAcrossRows(Expr value, Combiner combine) {
  assert(tiling.rows == kSquare && "one warp has all rows, in one slot");
  for (int64_t mask = FragmentLayout::kLanesPerRow; mask < kWarpSize; mask *= 2)
    value = combine(value, threads.shuffleXor(value, mask));
  return value;
}

Rows ThreadBlock::loadRows(Matrix source, Expr rowCount) {
  return llvm::map_to_vector(getRowIndices(), [&](Expr row) {
    return source.getRow(min(row, rowCount - 1)).load();
  });
}

void ThreadBlock::storeRows(Rows rows, Matrix destination, Expr rowCount) {
  Expr stores = isFirstOfRow();
  if (tiling.teamSize > 1) {
    // The other warps may just have read what this overwrites.
    threads.synchronize();
    stores = stores & equal(layout.getOrigin().warpColumn, 0);
  }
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

std::unique_ptr<Tile> ThreadBlock::createScores() {
  if (tiling.teamSize == 1)
    return createTile(tiling.columns);
  return std::make_unique<Fragments>(layout, scoreType, tiling.columns,
                                     matmul->getStep());
}

std::unique_ptr<Panel> ThreadBlock::createAlternatingPanel(int64_t columns) {
  if (!usesTensorCores(element))
    return nullptr;
  std::unique_ptr<SharedPanel> panel =
      createPanel(tiling.columns, columns, widens, /*copies=*/2);
  panel->enableAlternation();
  return panel;
}

std::unique_ptr<ColumnValues> ThreadBlock::createColumnValues() {
  Pointer start =
      allocateShared(tiling.columns * getByteWidth(scoreType), kChunkBytes);
  return std::make_unique<SharedColumnValues>(threads, start.as(scoreType),
                                              tiling.columns);
}

/// Eight lanes have the same columns. Of each 32 of the warp's, that is one for
/// each to compute.
ElementReader ThreadBlock::shareColumns(Expr isNeeded,
                                        std::function<Expr(Expr)> compute) {
  FragmentLayout::Origin origin = layout.getOrigin();
  Expr row = origin.lane / FragmentLayout::kLanesPerRow;
  SmallVector<Expr> own(
      divideUp(tiling.columns / scoreDivision.ways, kWarpSize),
      getUndefined(row));
  when(isNeeded, {&own}, [&] {
    for (auto [index, value] : llvm::enumerate(own))
      value = compute(scoreDivision.getFirstColumn(origin) +
                      scoreDivision.toOffset(row / 2 * kSquare) + row % 2 +
                      scoreDivision.toOffset<int64_t>(index * kWarpSize));
  });
  // LLVM merges no shuffles, so the slots after the first reuse its value.
  auto fetched =
      std::make_shared<DenseMap<std::pair<Block *, int64_t>, Expr>>();
  return [this, own, fetched, inRow = origin.column / 2](Element at) {
    auto [entry, isNew] =
        fetched->try_emplace({builder.getInsertionBlock(), at.columnOffset});
    int64_t column = scoreDivision.toOwn(at.columnOffset),
            offset = column % kWarpSize;
    int64_t owner = offset / kSquare * 2 + offset % 2;
    if (isNew)
      entry->second =
          threads.readLane(own[column / kWarpSize],
                           inRow + owner * FragmentLayout::kLanesPerRow);
    return entry->second;
  };
}

std::unique_ptr<SharedSum> ThreadBlock::createSharedSum() {
  return std::make_unique<AtomicSum>(threads,
                                     createPanel(tiling.rows, tiling.columns));
}

void ThreadBlock::awaitPanels() {
  NVVM::CpAsyncWaitGroupOp::create(builder, /*n=*/0);
  for (WideningPanel *panel : std::exchange(widening.arriving, {}))
    panel->widen();
  threads.synchronize();
}

Pointer ThreadBlock::allocateLasting(int64_t bytes) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointAfterValue(shared.address);
  return allocateShared(bytes, kChunkBytes);
}

void ThreadBlock::addAcrossTeam(Fragments &scores) {
  constexpr int64_t kAtOnce = kChunkBytes / sizeof(float);
  MutableArrayRef<Expr> registers = scores.getRegisters();
  int64_t perWarp = std::ssize(registers) * kWarpSize;
  if (!exchange)
    exchange =
        allocateLasting(tiling.warps * perWarp * sizeof(float)).as(scoreType);
  Threads::Place place = threads.getPlace(Threads::Lifetime::Lasting);
  Pointer own = *exchange + place.lane * kAtOnce;
  for (int64_t first = 0; first < std::ssize(registers); first += kAtOnce)
    (own + place.warp * perWarp + first * kWarpSize)
        .store(packVector(registers.slice(first, kAtOnce)), kChunkBytes);
  threads.synchronize();
  // All add in one order, so that they get the same bits.
  Pointer team =
      own + place.warp / tiling.teamSize * (tiling.teamSize * perWarp);
  for (int64_t first = 0; first < std::ssize(registers); first += kAtOnce)
    for (int64_t member : llvm::seq(tiling.teamSize)) {
      Expr terms = (team + (member * perWarp + first * kWarpSize))
                       .loadVector(kAtOnce, kChunkBytes);
      for (auto [lane, sum] : llvm::enumerate(registers.slice(first, kAtOnce)))
        sum = member == 0 ? terms.getLane(lane) : sum + terms.getLane(lane);
    }
}

void ThreadBlock::multiplyTransposed(Tile &result, Panel &left, Panel &right) {
  result.fill(0);
  matmul->multiplyAddTransposed(static_cast<Fragments &>(result),
                                static_cast<SharedPanel &>(left),
                                static_cast<SharedPanel &>(right));
  if (tiling.teamSize > 1)
    addAcrossTeam(static_cast<Fragments &>(result));
}

void ThreadBlock::multiplyAdd(Tile &sum, Tile &left, Panel &right) {
  matmul->multiplyAdd(static_cast<Fragments &>(sum),
                      static_cast<Fragments &>(left),
                      static_cast<SharedPanel &>(right));
}

Expr ThreadBlock::toUniform(Expr index) {
  return threads.readLane(Workgroup::toUniform(index), getInteger(0));
}

static Expr callInEachLane(StringRef name, Expr x) {
  auto vector = dyn_cast<VectorType>(x.getType());
  if (!vector)
    return callIntrinsic(name, x.getType(), x);
  return packVector(llvm::map_to_vector(
      llvm::seq(vector.getNumElements()),
      [&](int64_t lane) { return callInEachLane(name, x.getLane(lane)); }));
}

Expr ThreadBlock::exp2(Expr x) {
  return getElementTypeOrSelf(x).isF64()
             ? polynomialExp2(x)
             : callInEachLane("llvm.nvvm.ex2.approx.ftz", x);
}

std::pair<Expr, double> ThreadBlock::tanhOfScore(Expr product, Expr scale,
                                                 double cap) {
  // The instruction has 11 bits, and f16 as many. The quotient is off by 2^-22
  // also where it is small, and the cap multiplies that.
  constexpr double kLargestCap = 512;
  if (element.isF16() && cap <= kLargestCap) {
    Expr power = exp2(product * (scale * (2 * llvm::numbers::log2e / cap)));
    Expr half = power.like(-0.5);
    return {callInEachLane("llvm.nvvm.rcp.approx.ftz.f",
                           attn::multiplyAdd(power, half, half)),
            1};
  }
  if (!element.isBF16())
    return Workgroup::tanhOfScore(product, scale, cap);
  Expr x = product * (scale * (1 / cap));
  auto instruction = LLVM::InlineAsmOp::create(
      builder, x.getType(), Value(x), "tanh.approx.f32 $0, $1;", "=f,f",
      /*has_side_effects=*/false, /*is_align_stack=*/false,
      LLVM::TailCallKind::None,
      /*asm_dialect=*/nullptr, /*operand_attrs=*/nullptr);
  return {{builder, instruction.getRes()}, 0};
}

std::unique_ptr<SharedPanel> ThreadBlock::createPanel(int64_t rows,
                                                      int64_t columns,
                                                      bool isWidening,
                                                      int64_t copies) {
  bool hasTeams = tiling.teamSize > 1;
  int64_t padded = llvm::alignTo(
      columns, hasTeams ? 2 * SharedPanel::padColumns(element, 1) : 1);
  Pointer start =
      allocateShared(copies * SharedPanel::getBytes(element, rows, padded),
                     SharedPanel::kAlignment)
          .as(element);
  std::unique_ptr<SharedPanel> panel =
      isWidening ? std::make_unique<WideningPanel>(threads, start, rows,
                                                   columns, widening)
                 : std::make_unique<SharedPanel>(threads, start, rows, columns);
  if (hasTeams)
    panel->widenStrips();
  return panel;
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
