//===- Launch.cpp - A kernel and the call that starts it ------------------===//

#include "Launch.h"

#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::attn;

Expr attn::getSize(ImplicitLocOpBuilder &host, Value buffer, int64_t dim) {
  return {host, host.createOrFold<memref::DimOp>(buffer, dim)};
}

std::array<Expr, 3> attn::countRows(ImplicitLocOpBuilder &host, Value buffer) {
  int64_t stack = cast<MemRefType>(buffer.getType()).getRank() == kPartialRank;
  return {getSize(host, buffer, stack + kBatchDim),
          getSize(host, buffer, stack + kHeadDim),
          getSize(host, buffer, stack + kRowDim)};
}

Expr attn::countUnits(ImplicitLocOpBuilder &host) {
  return {host, rt::ConcurrencyOp::create(host, host.getIndexType())};
}

Value attn::allocate(ImplicitLocOpBuilder &host, ArrayRef<Expr> sizes,
                     Type element) {
  auto type = MemRefType::get(
      SmallVector<int64_t>(sizes.size(), ShapedType::kDynamic), element,
      AffineMap(), rt::getDeviceMemorySpace(host.getContext()));
  return memref::AllocOp::create(host, type, llvm::to_vector_of<Value>(sizes));
}

Value Launch::allocate(ArrayRef<Expr> sizes, Type element) {
  return temporaries.emplace_back(attn::allocate(host, sizes, element));
}

DeviceArray Launch::passBuffer(Value buffer, int64_t access,
                               int64_t rowAlignment) {
  assert(scalars.empty() && "tensors come first");
  auto type = cast<MemRefType>(buffer.getType());
  buffers.push_back(buffer);
  accesses.push_back(access);
  rowAlignments.push_back(rowAlignment);

  DeviceArray array;
  array.holdsFlags = type.getElementType().isInteger(1);
  array.holdsE4M3 = isE4M3(type.getElementType());
  array.start = workgroup->toPointer(workgroup->takeParameter(),
                                     array.holdsFlags || array.holdsE4M3
                                         ? host.getI8Type()
                                         : type.getElementType());
  while (std::ssize(array.strides) < type.getRank())
    array.strides.push_back(workgroup->takeParameter());
  return array;
}

static void broadcastStaticSingles(MutableArrayRef<Expr> strides,
                                   Value buffer) {
  for (auto [stride, extent] :
       llvm::zip_equal(strides, cast<MemRefType>(buffer.getType()).getShape()))
    if (extent == 1)
      stride = stride.like(0);
}

DeviceArray Launch::passArray(Value buffer, int64_t access) {
  auto type = cast<MemRefType>(buffer.getType());
  bool hasRows = type.getRank() != 0;
  DeviceArray array = passBuffer(
      buffer, access, hasRows ? getByteWidth(type.getElementType()) : 0);
  if (hasRows)
    array.strides.back() = array.strides.back().like(1);
  broadcastStaticSingles(array.strides, buffer);
  return array;
}

DeviceArray Launch::passView(Value buffer, int64_t access) {
  auto type = cast<MemRefType>(buffer.getType());
  DeviceArray array = passBuffer(buffer, access, /*rowAlignment=*/0);
  // A misaligned view is repacked, and only a caller's can be.
  for (auto [stride, known] :
       llvm::zip_equal(array.strides, type.getStridesAndOffset().first))
    if (ShapedType::isStatic(known))
      stride = stride.like(known);
  return array;
}

DeviceArray Launch::passBroadcastView(Value buffer) {
  DeviceArray array = passView(buffer, ATTN_RT_READ);
  broadcastStaticSingles(array.strides, buffer);
  return array;
}

Expr Launch::passExtent(Value buffer, int64_t dim) {
  int64_t extent = cast<MemRefType>(buffer.getType()).getDimSize(dim);
  return ShapedType::isStatic(extent)
             ? Expr::constant(workgroup->getBuilder(), host.getI64Type(),
                              extent)
             : passScalar(getSize(host, buffer, dim));
}

std::optional<DeviceTensor> Launch::passOptional(Value buffer, int64_t access) {
  if (!buffer)
    return std::nullopt;
  auto type = cast<MemRefType>(buffer.getType());
  bool hasFeatures = type.getRank() > kFeatureDim;
  DeviceArray array = passBuffer(
      buffer, access,
      hasFeatures ? workgroup->getRowAlignment(type.getElementType()) : 0);

  DeviceTensor tensor;
  tensor.operand = std::ssize(buffers) - 1;
  tensor.start = array.start;
  tensor.holdsE4M3 = array.holdsE4M3;
  int64_t stack = type.getRank() == kPartialRank;
  if (stack)
    tensor.stackStride = array.strides.front();
  tensor.strides.assign(ArrayRef(array.strides).drop_front(stack));
  // Dense, aligned rows keep their stride even if the runtime repacks the view,
  // and a constant takes no register.
  int64_t rowStride = type.getStridesAndOffset().first[stack + kRowDim];
  if (hasFeatures && ShapedType::isStatic(rowStride) &&
      rowStride == type.getShape().back() &&
      rowStride * getByteWidth(type.getElementType()) % rowAlignments.back() ==
          0)
    tensor.strides[kRowDim] = tensor.strides[kRowDim].like(rowStride);
  tensor.columns = hasFeatures ? type.getShape().back() : 1;
  return tensor;
}

DeviceTensor Launch::passBroadcastTensor(Value buffer) {
  DeviceTensor tensor = passTensor(buffer, ATTN_RT_READ);
  broadcastStaticSingles(tensor.strides, buffer);
  return tensor;
}

Expr Launch::passScalar(Value index) {
  scalars.push_back(index);
  return workgroup->takeParameter();
}

Expr Launch::passReal(double number) {
  Type real = workgroup->getScoreType();
  Type bits = host.getIntegerType(real.getIntOrFloatBitWidth());
  return passScalar(Expr::real(host, real, number)
                        .bitcast(bits)
                        .to(host.getIndexType()))
      .to(bits)
      .bitcast(real);
}

Positions<Expr> Launch::passSet(Value set) {
  if (auto subset = set.getDefiningOp<SubsetOp>()) {
    Positions<Expr> outer = passSet(subset.getSet());
    return outer.at(passSet(subset.getIndices()));
  }
  if (auto op = set.getDefiningOp<IntervalsOp>()) {
    Intervals<Expr> intervals;
    for (auto [start, count] :
         llvm::zip_equal(op.getStarts(), op.getCounts())) {
      Expr first = passScalar(start);
      intervals.append(first, passScalar(count));
    }
    return intervals;
  }
  IndexSet<Expr> run = getRun(host, set);
  Expr start = passScalar(run.start), count = passScalar(run.count);
  if (isEqualConstantIntOrValue(Value(run.block), Value(run.stride)))
    return IndexSet<Expr>::getInterval(start, count);
  Expr block =
      isOneInteger(Value(run.block)) ? start.like(1) : passScalar(run.block);
  return IndexSet<Expr>{start, block, passScalar(run.stride), count};
}

std::function<Expr(Expr)> Launch::passLookup(Value subset, Value all) {
  if (subset == all)
    return [](Expr index) { return index; };
  return [inner = passSet(subset), outer = passSet(all)](Expr index) {
    return outer.countBelow(inner.getPosition(index));
  };
}

void Launch::failIf(Expr isViolated, Location loc, const Twine &message) {
  auto alarm = rt::AlarmOp::create(host, loc, host.getIndexType(),
                                   host.getIndexType(), message.str());
  Expr address = passScalar(alarm.getAddress());
  Expr code = passScalar(alarm.getCode());
  ImplicitLocOpBuilder &builder = workgroup->getBuilder();
  when(isViolated.inAnyLane(), [&] {
    Value word = workgroup->toPointer(address, code.getType()).address;
    // The first failure is kept, since later ones may only follow from it.
    auto earlier = LLVM::LoadOp::create(builder, code.getType(), word);
    earlier.setVolatile_(true);
    when(equal(Expr(builder, earlier), 0), [&] {
      LLVM::StoreOp::create(builder, code, word).setVolatile_(true);
    });
    when(0 < (code & int64_t{ATTN_RT_ALARM_STOPS}),
         [&] { workgroup->stopDevice(); });
  });
}

Launch::Divisor Launch::passDivisor(Expr divisor) {
  // Without blocks there is nothing to divide.
  Expr wide = max(divisor, 1).to(host.getI64Type());
  Expr leadingZeros(host, LLVM::CountLeadingZerosOp::create(
                              host, wide - 1, /*is_zero_poison=*/false));
  Expr shift = min(31 + 64 - leadingZeros, 62);
  Expr multiplier = divideUp(1 << shift, wide);
  auto pass = [&](Expr word) {
    return passScalar(word.to(host.getIndexType())).to(host.getI32Type());
  };
  return {pass(wide), pass(multiplier), pass(shift)};
}

std::pair<Expr, Expr> Launch::Divisor::divide(Expr dividend) const {
  ImplicitLocOpBuilder &builder = dividend.getBuilder();
  Type i64 = builder.getI64Type();
  Expr product = dividend.toUnsigned(i64) * multiplier.toUnsigned(i64);
  Expr quotient = (product >> shift.toUnsigned(i64)).to(builder.getI32Type());
  return {quotient, dividend - quotient * value};
}

void Launch::coverRows(Expr batches, Expr heads, Expr rows, Order rowOrder) {
  assert(!Value(rowCount) && "a launch has one grid");
  rowBlockCount = divideUp(rows, workgroup->getTiling().rows);
  matrixCount = batches * heads;
  order = rowOrder;
  rowCount = passScalar(rows);
  blocksPerHead = passDivisor(rowBlockCount);
  headCount = passDivisor(heads);
}

Expr Launch::countBlocks() const {
  assert(Value(rowCount) && "coverRows comes first");
  if (Value(sharedGrid))
    return sharedGrid;
  Expr blocks = matrixCount * rowBlockCount;
  return pieces ? blocks * pieceCount : blocks;
}

void Launch::cutIntoPieces(Expr count) {
  pieceCount = count;
  pieces = passDivisor(count);
}

void Launch::coverRowsOf(Value buffer) {
  auto [batches, heads, rows] = countRows(host, buffer);
  coverRows(batches, heads, rows, Order::FirstRowsFirst);
}

void Launch::interleaveHeads(Expr count) {
  assert(Value(rowCount) && "coverRows comes first");
  Expr size = max(min(count, matrixCount), 1), rest = matrixCount % size;
  sections = {passScalar(rest).to(host.getI32Type()), passDivisor(rest),
              passDivisor(size), passDivisor(size * rowBlockCount)};
}

std::pair<Expr, Expr> Launch::locate(Expr block) const {
  if (!sections)
    return blocksPerHead.divide(block);
  Expr firstBlocks = sections->firstSize * blocksPerHead.value;
  auto [earlyIndex, earlyMatrix] = sections->firstHeads.divide(block);
  auto [section, inSection] = sections->blocks.divide(block - firstBlocks);
  auto [index, member] = sections->heads.divide(inSection);
  Expr matrix = sections->firstSize + section * sections->heads.value + member;
  Expr isEarly = block < firstBlocks;
  return {select(isEarly, earlyMatrix, matrix),
          select(isEarly, earlyIndex, index)};
}

void Launch::passBlockList(const BlockList &blocks) {
  list = blocks;
  listed.emplace(passArray(blocks.buffer, ATTN_RT_READ).start);
}

void Launch::coverList() {
  sharedGrid = list->capacity;
  Expr count = listed->readCount();
  rowCount = count.toUnsigned(host.getI64Type());
  workgroup->returnIf(count <= workgroup->getBlockIndex());
}

void Launch::walkList(int64_t parts, function_ref<void(Expr)> visit) {
  constexpr int64_t kBlocksPerUnit = 16;
  sharedGrid = min(list->capacity * parts,
                   countUnits(host) *
                       (getBackend().isManyThreaded() ? kBlocksPerUnit : 1));
  Type i32 = host.getI32Type(), i64 = host.getI64Type();
  rowCount = listed->readCount().toUnsigned(i64);
  Expr step = passScalar(sharedGrid),
       first = workgroup->getBlockIndex().toUnsigned(i64);
  loop(step.like(0), divideUp(max(rowCount * parts - first, 0), step),
       [&](Expr turn) {
         Expr index = first + turn * step;
         visited = (index / parts).to(i32);
         visit((index % parts).to(i32));
       });
}

void Launch::shareBlocks(Expr count, function_ref<void(Expr)> visit) {
  Expr blocks = passBlockCount(), step = passScalar(count),
       first = workgroup->getBlockIndex().toUnsigned(host.getI64Type());
  sharedGrid = min(countBlocks(), count);
  loop(step.like(0), divideUp(max(blocks - first, 0), step), [&](Expr turn) {
    visited = (first + turn * step).to(host.getI32Type());
    visit(first);
  });
}

ListedBlock Launch::readListed() {
  return listed->read(Value(visited) ? visited : workgroup->getBlockIndex());
}

Expr Launch::getPieceCount() {
  return list ? readListed().pieces : pieces->value;
}

Expr Launch::passBlockCount() {
  return list ? rowCount : passScalar(countBlocks());
}

RowBlock Launch::getRowBlock() {
  assert(Value(rowCount) && "coverRows comes first");
  if (list) {
    RowBlock rows = readListed().rows;
    if (!list->isRagged)
      rows.origin.reset();
    if (!list->hasPieces)
      rows.piece.reset();
    return rows;
  }
  Expr block = Value(visited) ? visited : workgroup->getBlockIndex();
  std::optional<Expr> piece;
  if (pieces)
    std::tie(block, piece) = pieces->divide(block);
  auto [matrix, index] = locate(block);
  auto [batch, head] = headCount.divide(matrix);
  if (order == Order::LastRowsFirst)
    index = blocksPerHead.value - 1 - index;

  Type i64 = host.getI64Type();
  int64_t blockRows = workgroup->getTiling().rows;
  Expr first = index * blockRows;
  RowBlock rows{batch.toUnsigned(i64), head.toUnsigned(i64),
                (firstRow ? first + firstRow->to(first.getType()) : first)
                    .toUnsigned(i64),
                min(rowCount.to(first.getType()) - first, blockRows), piece};
  return blockMap ? blockMap(rows) : rows;
}

void Launch::finish(StringRef name, std::optional<Expr> scoresComputed) {
  Expr blocks = countBlocks();
  CheckOp::create(host, "a kernel's number of blocks", blocks, blocks.like(0),
                  blocks.like(INT32_MAX));
  // Such a launch writes only some rows. If the runtime repacks a view, the
  // others must make that trip too.
  if (list || firstRow)
    for (int64_t &access : accesses)
      access |= ATTN_RT_READ;
  SymbolRefAttr kernel = kernels.insert(
      name, workgroup->finish(scoresComputed.value_or(rowCount.like(0))));
  rt::LaunchOp::create(host, kernel, blocks, buffers, scalars, accesses,
                       rowAlignments, workgroup->getThreadCount(),
                       workgroup->getScratchBytes(),
                       workgroup->getTensorMaps());
  for (Value buffer : temporaries)
    memref::DeallocOp::create(host, buffer);
}
