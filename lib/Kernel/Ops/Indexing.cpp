//===- Indexing.cpp - Kernels for scans and scatters ----------------------===//
//
// Each element of a result has one thread, which folds its terms in order. So
// there are no atomics, and every run gives the same bits.
//
//===----------------------------------------------------------------------===//

#include "Indexing.h"

#include "Kernel/Core/Items.h"
#include "attn/Dialect/Attn/IR/Limits.h"
#include "attn/Dialect/Attn/IR/ScalarOps.h"

using namespace mlir;
using namespace mlir::attn;
using arith::AtomicRMWKind;

static Expr combine(AtomicRMWKind kind, Expr earlier, Expr term) {
  ImplicitLocOpBuilder &builder = term.getBuilder();
  return {builder, arith::getReductionOp(kind, builder, builder.getLoc(),
                                         earlier, term)};
}

static Expr load(const DeviceArray &array, ArrayRef<Expr> indices) {
  Expr value = array.decode(array.at(indices).load());
  return isNarrowReal(value.getType())
             ? value.to(value.getBuilder().getF32Type())
             : value;
}

static void store(const DeviceArray &array, ArrayRef<Expr> indices,
                  Expr value) {
  if (isNarrowReal(array.start.element))
    value = value.to(value.getBuilder().getF32Type());
  array.at(indices).store(array.encode(value));
}

/// A GPU's lines are cut into chunks. One kernel finds the total of each, and
/// the next scans each chunk from the fold of the totals before it.
void attn::emitKernels(KernelModule &kernels, LocalScanOp op) {
  constexpr int64_t kShortestChunk = 64, kMostChunks = 1024;
  ImplicitLocOpBuilder host(op.getLoc(), op);
  Type wide = getElementTypeOrSelf(op.getSource());
  if (isa<FloatType>(wide))
    wide = host.getF64Type();
  bool isCut = kernels.getBackend().isManyThreaded();
  size_t dim = op.getDim();
  SmallVector<Expr> sizes = getSizes(host, op.getSource());
  Expr length = sizes[dim],
       step = isCut ? max(divideUp(length, kMostChunks), kShortestChunk)
                    : max(length, 1);
  sizes[dim] = divideUp(length, step);
  Value totals = isCut ? allocate(host, sizes, wide) : nullptr;

  auto emit = [&](bool findsTotals) {
    Launch launch = createItemLaunch(kernels, host);
    DeviceArray source = launch.passView(op.getSource(), ATTN_RT_READ);
    DeviceArray result = launch.passView(
        findsTotals ? totals : op.getDestination(), ATTN_RT_WRITE);
    std::optional<DeviceArray> earlier;
    if (isCut && !findsTotals)
      earlier = launch.passView(totals, ATTN_RT_READ);
    Expr end = launch.passScalar(length), chunkLength = launch.passScalar(step);
    forEachItem(launch, sizes, [&](SmallVector<Expr> chunk) {
      ImplicitLocOpBuilder &builder = end.getBuilder();
      SmallVector<Expr> at = chunk,
                        fold{{builder,
                              arith::getIdentityValue(op.getKind(), wide,
                                                      builder, op.getLoc())}};
      auto add = [&](const DeviceArray &terms) {
        fold[0] = combine(op.getKind(), fold[0], load(terms, at).to(wide));
      };
      if (earlier)
        loop(end.like(0), chunk[dim], {&fold}, [&](Expr index) {
          at[dim] = index;
          add(*earlier);
        });
      Expr first = chunk[dim] * chunkLength;
      loop(first, min(first + chunkLength, end), {&fold}, [&](Expr index) {
        at[dim] = op.getReverse() ? end - 1 - index : index;
        add(source);
        if (!findsTotals)
          store(result, at, fold[0]);
      });
      if (findsTotals)
        store(result, chunk, fold[0]);
    });
    launch.finish(findsTotals ? "scan_totals" : "scan");
  };
  if (isCut)
    emit(/*findsTotals=*/true);
  emit(/*findsTotals=*/false);
  if (isCut)
    memref::DeallocOp::create(host, totals);
}

/// Into how many classes a GPU divides the indices, so that a few `columns`
/// still keep it busy. It is a power of two.
static Expr countClasses(const Backend &backend, Expr columns) {
  constexpr int64_t kThreadsPerUnit = 512, kMostClasses = 1024;
  Expr classes = columns.like(1);
  if (!backend.isManyThreaded())
    return classes;
  Expr threads = countUnits(columns.getBuilder()) * kThreadsPerUnit;
  for (int64_t more = 2; more <= kMostClasses; more *= 2)
    classes = select(columns * more <= threads, classes.like(more), classes);
  return classes;
}

/// A thread has one index along each `dim` in the brackets, which makes its
/// column. It walks the column's updates, and takes those of its class.
void attn::emitKernels(KernelModule &kernels, LocalScatterOp op) {
  ImplicitLocOpBuilder host(op.getLoc(), op);
  Launch launch = createItemLaunch(kernels, host);
  DeviceArray updates = launch.passView(op.getUpdates(), ATTN_RT_READ);
  DeviceArray destination =
      launch.passView(op.getDestination(), ATTN_RT_READ | ATTN_RT_WRITE);
  auto indices = llvm::map_to_vector<2>(op.getIndices(), [&](Value buffer) {
    return launch.passBroadcastView(buffer);
  });
  auto held = llvm::map_to_vector<2>(
      op.getPositions(), [&](Value set) { return launch.passSet(set); });
  auto extents = llvm::map_to_vector(
      op.getExtents(), [&](Value extent) { return launch.passScalar(extent); });

  SmallVector<Expr> sizes = getSizes(host, op.getUpdates());
  SmallVector<std::pair<size_t, Expr>> walked;
  for (auto [dim, size] : llvm::enumerate(sizes))
    if (!llvm::is_contained(op.getDims(), int64_t(dim)))
      walked.emplace_back(dim,
                          launch.passScalar(std::exchange(size, size.like(1))));
  sizes.insert(sizes.begin(),
               countClasses(kernels.getBackend(), multiply(host, sizes)));
  Expr classMask = launch.passScalar(sizes.front() - 1);

  auto update = [&](Expr ownClass, ArrayRef<Expr> from) {
    SmallVector<Expr> to;
    Expr isHeld = launch.getWorkgroup().getBoolean(true),
         key = ownClass.like(0);
    size_t next = 0;
    for (int64_t dim : op.getDims()) {
      if (dim != ScatterOp::kIndexed) {
        to.push_back(from[dim]);
        continue;
      }
      Expr position = indices[next].at(from).load().to(key.getType());
      if (!extents.empty())
        launch.failIf((position < 0) | (extents[next] <= position), op.getLoc(),
                      kIndexOutside);
      const Positions<Expr> &set = held[next++];
      Expr index = set.countBelow(clampTo(position, kMaxExtent));
      isHeld = isHeld & (index < set.count) &
               equal(set.getPosition(index), position);
      key = key + index;
      to.push_back(index);
    }
    when(isHeld & equal(key & classMask, ownClass), [&] {
      if (op.getKind() == AtomicRMWKind::assign)
        return destination.at(to).store(updates.at(from).load());
      store(destination, to,
            combine(op.getKind(), load(destination, to), load(updates, from)));
    });
  };
  forEachItem(launch, sizes, [&](SmallVector<Expr> item) {
    MutableArrayRef<Expr> from = MutableArrayRef(item).drop_front();
    auto walk = [&](auto &self, size_t depth) -> void {
      if (depth == walked.size())
        return update(item.front(), from);
      loop(classMask.like(0), walked[depth].second, [&](Expr index) {
        from[walked[depth].first] = index;
        self(self, depth + 1);
      });
    };
    walk(walk, 0);
  });
  launch.finish("scatter");
}
