//===- NestKernel.cpp - The part of a kernel that computes a nest ---------===//

#include "NestKernel.h"

#include "Kernel/Core/LongSum.h"
#include "Lanes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

using namespace mlir;
using namespace mlir::attn;

/// So many chunks of a row fit the registers of a thread.
constexpr int64_t kKeptChunks = 4;

static bool hasAssertions(Nest::Step step) {
  return !step.op.getBlock()->getOps<cf::AssertOp>().empty();
}

int64_t NestKernel::chooseTeamSize(const Nest &nest, int64_t width) {
  // Up to a warp, a team needs no barrier.
  constexpr int64_t kWarp = 32, kLargestBlock = 1024;
  if (!nest.hasReductions)
    return 1;
  if (ShapedType::isDynamic(nest.getColumnCount()))
    return nest.hasFewRows() ? kLargestBlock : kWarp;
  int64_t chunks = divideUp(nest.getColumnCount(), width);
  return llvm::bit_ceil<uint64_t>(
      std::max(std::min(chunks, kWarp), divideUp(chunks, kKeptChunks)));
}

NestKernel::NestKernel(Launch &launch, const Nest &nest, int64_t width)
    : launch(launch), workgroup(launch.getWorkgroup()),
      builder(workgroup.getBuilder()), nest(nest), width(width),
      teamSize(
          std::min(chooseTeamSize(nest, width), workgroup.getThreadCount())) {
  for (auto [number, place] : llvm::enumerate(nest.places)) {
    if (!nest.isInMemory(place))
      continue;
    DeviceArray &array = arrays[number] =
        passElements(launch, place.buffer,
                     (place.isLoaded ? ATTN_RT_READ : 0) |
                         (place.lastWrite ? ATTN_RT_WRITE : 0));
    if (std::optional<unsigned> dim = nest.findColumnDim(place);
        dim && width > 1 && workgroup.getLaneCount() == 1)
      array.strides[*dim] = array.strides[*dim].like(1);
  }
  for (const Nest::Step &step : nest.steps)
    bodies.emplace_back(launch, step.op);
}

void NestKernel::passScalars() {
  for (GenericBody &body : bodies)
    body.passScalars();
  // A GPU divides 32-bit numbers much faster. The limit leaves room for the
  // threads beyond the end.
  constexpr uint64_t kLimit = 1 << 30;
  Type type = builder.getIntegerType(
      Nest::countAtMost(nest.extents) <= kLimit ? 32 : 64);
  for (auto [buffer, dim] : nest.extents)
    extents.push_back(buffer ? launch.passExtent(buffer, dim).to(type)
                             : Expr::constant(builder, type, 1));
}

Expr NestKernel::countItems(ArrayRef<Expr> sizes) const {
  Expr count =
      nest.hasReductions ? sizes.back().like(1) : divideUp(sizes.back(), width);
  for (Expr size : sizes.drop_back())
    count = count * size;
  return count;
}

int64_t NestKernel::getItemsPerBlock() const {
  // Enough to repay the start of a block.
  int64_t threads = workgroup.getThreadCount();
  if (threads == 1)
    return nest.hasReductions ? 8 : 1024;
  return nest.hasReductions ? threads / teamSize
                            : threads * divideUp<int64_t>(4, width);
}

Expr NestKernel::countBlocksOnHost() const {
  ImplicitLocOpBuilder &host = launch.getHost();
  return countBlocks(
      llvm::map_to_vector(nest.extents, [&](const Nest::Extent &extent) {
        return extent.buffer ? getSize(host, extent.buffer, extent.dim)
                             : Expr::constant(host, host.getIndexType(), 1);
      }));
}

NestKernel::Scope NestKernel::locateRow(Expr number, Expr isInside) const {
  SmallVector<Expr> indices(nest.getColumnLoop());
  for (size_t loop : llvm::reverse(llvm::seq(indices.size()))) {
    Expr extent = max(extents[loop], 1);
    indices[loop] = loop == 0 ? number : number % extent;
    number = number / extent;
  }
  return {indices, isInside};
}

bool NestKernel::hasShortChunk() const {
  int64_t columns = nest.getColumnCount();
  return workgroup.getLaneCount() > 1 &&
         (ShapedType::isDynamic(columns) || columns % width != 0);
}

NestKernel::Scope NestKernel::locateChunk(Expr number, Expr isInside,
                                          bool isWhole) const {
  Scope chunk{row.indices, isInside};
  chunk.indices.push_back(number * width);
  if (workgroup.getLaneCount() == 1)
    return chunk;
  chunk.isInside = broadcast(isInside, width);
  if (hasShortChunk() && !isWhole) {
    Expr rest = extents.back() - chunk.indices.back();
    chunk.isInside =
        (getLaneNumbers(builder, width) < rest.to(builder.getI64Type())) &
        isInside;
  }
  return chunk;
}

Pointer NestKernel::locate(unsigned place, const Scope &scope) const {
  auto evaluate = [&](AffineExpr index) {
    if (index == 0)
      return workgroup.getInteger(0);
    auto remainder = dyn_cast<AffineBinaryOpExpr>(index);
    auto loop = cast<AffineDimExpr>(remainder ? remainder.getLHS() : index);
    Expr value = scope.indices[loop.getPosition()];
    return remainder
               ? value % cast<AffineConstantExpr>(remainder.getRHS()).getValue()
               : value;
  };
  return arrays.at(place).at(
      llvm::map_to_vector(nest.places[place].map.getResults(), evaluate));
}

int64_t NestKernel::getAlignment(Pointer first) const {
  return std::min(width * getByteWidth(first.element),
                  launch.getBackend().getAccessBytes());
}

Expr NestKernel::load(unsigned place, const Scope &scope) const {
  const DeviceArray &array = arrays.at(place);
  Pointer first = locate(place, scope);
  std::optional<unsigned> dim = nest.findColumnDim(nest.places[place]);
  SmallVector<Expr> value;
  if (!dim) {
    value = {first.load()};
  } else if (workgroup.getLaneCount() > 1) {
    value = {loadStrided(first, array.strides[*dim], scope.isInside)};
  } else {
    Expr zero = Expr::constant(builder, first.element, 0);
    value = {width == 1 ? zero : broadcast(zero, width)};
    when(scope.isInside, {&value}, [&] {
      value = {width == 1 ? first.load()
                          : first.loadVector(width, getAlignment(first))};
    });
  }
  return array.decode(value.front().to(Inliner::convertType(first.element)));
}

void NestKernel::store(unsigned place, Expr value, const Scope &scope) const {
  const DeviceArray &array = arrays.at(place);
  Pointer first = locate(place, scope);
  std::optional<unsigned> dim = nest.findColumnDim(nest.places[place]);
  bool isVector = dim && width > 1;
  value = array.encode(isVector ? broadcast(value, width) : value);
  if (isVector && workgroup.getLaneCount() > 1)
    return storeStrided(first, array.strides[*dim], value, scope.isInside);
  when(scope.isInside.inAnyLane(),
       [&] { first.store(value, isVector ? getAlignment(first) : 0); });
}

Expr NestKernel::getOperand(OpOperand &operand, Scope &scope) {
  if (auto producer = nest.producers.find(&operand);
      producer != nest.producers.end())
    return getResult(producer->second.first, producer->second.second, scope);
  unsigned place = nest.placeOf.at(&operand);
  if (!scope.loaded.contains(place))
    scope.loaded[place] = load(place, scope);
  return scope.loaded.at(place);
}

SmallVector<Expr> NestKernel::compute(unsigned step, Scope &scope,
                                      std::optional<Expr> part) {
  linalg::GenericOp op = nest.steps[step].op;
  SmallVector<Expr> arguments;
  for (OpOperand &operand : op->getOpOperands())
    arguments.push_back(part && op.isDpsInit(&operand) ? *part
                        : op.payloadUsesValueFromOperand(&operand)
                            ? getOperand(operand, scope)
                            : Expr());
  return bodies[step].compute(arguments, scope.isInside, [&](unsigned own) {
    auto loop = dyn_cast<AffineDimExpr>(nest.steps[step].loops[own]);
    Expr index =
        (loop ? scope.indices[loop.getPosition()] : workgroup.getInteger(0))
            .to(builder.getI64Type());
    return loop && loop.getPosition() == nest.getColumnLoop() && width > 1
               ? index + getLaneNumbers(builder, width)
               : index;
  });
}

Expr NestKernel::getResult(unsigned step, unsigned result, Scope &scope) {
  if (nest.steps[step].kind != Nest::Step::Element)
    return row.results.at(step)[result];
  if (!scope.results.contains(step)) {
    SmallVector<Expr> results = compute(step, scope);
    scope.results[step] = results;
  }
  return scope.results.at(step)[result];
}

void NestKernel::passOverRow(SmallVectorImpl<Expr> &parts,
                             ArrayRef<bool> areSums,
                             function_ref<void(MutableArrayRef<Scope>)> visit) {
  if (!kept.empty())
    return visit(kept);
  // A short chunk comes after the loop, which then needs no mask.
  Expr columns = extents.back(),
       chunks = hasShortChunk() ? columns / width : divideUp(columns, width);
  Expr rest = max(chunks - member, 0);
  loopWithSums(select(row.isInside, divideUp(rest, teamSize), rest.like(0)),
               parts, areSums, [&](Expr turn) {
                 Scope chunk =
                     locateChunk(member + turn * teamSize,
                                 workgroup.getBoolean(true), /*isWhole=*/true);
                 visit(chunk);
               });
  if (hasShortChunk())
    when(chunks * width < columns, {&parts}, [&] {
      Scope chunk = locateChunk(chunks, row.isInside);
      visit(chunk);
    });
}

void NestKernel::reduce(ArrayRef<unsigned> steps) {
  SmallVector<Expr> parts;
  SmallVector<bool> areSums;
  for (unsigned step : steps) {
    parts.push_back(bodies[step].getNeutral(width));
    areSums.push_back(isSum(linalg::GenericOp(nest.steps[step].op)));
  }
  passOverRow(parts, areSums, [&](MutableArrayRef<Scope> chunks) {
    for (Scope &chunk : chunks)
      for (auto [step, part] : llvm::zip_equal(steps, parts))
        part = select(chunk.isInside, compute(step, chunk, part).front(), part);
  });
  for (auto [step, part] : llvm::zip_equal(steps, parts)) {
    const GenericBody &body = bodies[step];
    linalg::GenericOp op = nest.steps[step].op;
    OpOperand &init = *op.getDpsInitOperand(0);
    Expr total =
        workgroup.foldTeam(body.combineLanes(part), teamSize,
                           [&](Expr a, Expr b) { return body.combine(a, b); });
    total = body.combine(getOperand(init, row), total);
    // Later steps see it as they would have found it in memory.
    row.results[step] = {
        total.to(getElementTypeOrSelf(init.get())).to(total.getType())};
  }
}

void NestKernel::finish(MutableArrayRef<Scope> scopes, bool ofElements) {
  // No load can pass a store, so all loads come first.
  SmallVector<std::tuple<unsigned, Expr, const Scope *>> stores;
  for (Scope &scope : scopes) {
    for (auto [number, step] : llvm::enumerate(nest.steps)) {
      if ((step.kind == Nest::Step::Element) != ofElements)
        continue;
      if (hasAssertions(step))
        getResult(number, 0, scope);
      linalg::GenericOp op = step.op;
      for (auto [result, init] : llvm::enumerate(op.getDpsInitsMutable()))
        if (unsigned place = nest.placeOf.at(&init);
            arrays.contains(place) && nest.places[place].lastWrite == &init)
          stores.emplace_back(place, getResult(number, result, scope), &scope);
    }
  }
  for (auto [place, value, scope] : stores)
    store(place, value, *scope);
}

void NestKernel::emitRow(Expr number) {
  // A team beyond the end must reach the barriers, so it idles on the last row.
  Expr rows = countItems(extents);
  std::optional<int64_t> known = getConstantIntValue(Value(rows));
  if (teamSize == workgroup.getThreadCount() ||
      (known && *known % getItemsPerBlock() == 0))
    row = locateRow(number, workgroup.getBoolean(true));
  else
    row = locateRow(min(number, rows - 1), number < rows);

  // Each copy of an assertion would take parameters of its own.
  if (int64_t columns = nest.getColumnCount();
      ShapedType::isStatic(columns) &&
      columns <= kKeptChunks * teamSize * width &&
      llvm::none_of(nest.steps, hasAssertions)) {
    int64_t chunks = divideUp(columns, width);
    for (int64_t first = 0; first < chunks; first += teamSize)
      kept.push_back(locateChunk(
          member + first, first + teamSize <= chunks
                              ? row.isInside
                              : (member < chunks - first) & row.isInside));
  }

  for (unsigned level = 0;; ++level) {
    SmallVector<unsigned> reductions;
    for (auto [index, step] : llvm::enumerate(nest.steps)) {
      if (step.level == level && step.kind == Nest::Step::Reduction)
        reductions.push_back(index);
      if (step.level == level && step.kind == Nest::Step::Row) {
        SmallVector<Expr> results = compute(index, row);
        row.results[index] = results;
      }
    }
    if (reductions.empty())
      break;
    reduce(reductions);
  }
  SmallVector<Expr> none;
  passOverRow(none, {}, [&](MutableArrayRef<Scope> chunks) {
    finish(chunks, /*ofElements=*/true);
  });
  row.isInside = equal(member, 0) & row.isInside;
  finish(row, /*ofElements=*/false);
}

void NestKernel::emit(Expr block) {
  Type type = extents.front().getType();
  int64_t perBlock = getItemsPerBlock(), threads = workgroup.getThreadCount();
  Expr first = block.to(type) * perBlock, items = countItems(extents),
       thread = workgroup.getThreadIndex().to(type);
  member = thread % teamSize;
  auto emitItem = [&](Expr item) {
    if (nest.hasReductions)
      return emitRow(item);
    Expr chunks = max(divideUp(extents.back(), width), 1);
    row = locateRow(item / chunks, workgroup.getBoolean(true));
    Scope chunk = locateChunk(item % chunks, row.isInside);
    finish(chunk, /*ofElements=*/true);
  };
  if (nest.hasReductions && threads > 1)
    emitItem(first + thread / teamSize);
  else if (perBlock == threads)
    when(first + thread < items, [&] { emitItem(first + thread); });
  else
    workgroup.shareLoop(first, min(first + perBlock, items), {}, emitItem);
}
