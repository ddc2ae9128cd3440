//===- NestLaunch.cpp - One launch for some nests -------------------------===//
//
// A GPU's wide accesses need rows that are contiguous and aligned. That is
// known of most temporaries, but not of a caller's buffers or of dynamic rows.
// Then there are two kernels, and the host chooses: the other one takes an
// element at a time, and so any view.
//
//===----------------------------------------------------------------------===//

#include "NestLaunch.h"

#include "NestKernel.h"
#include "attn/Support/Control.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"

#include <numeric>

using namespace mlir;
using namespace mlir::attn;

/// The widest chunk that no period of an index cuts, up to `width`.
static int64_t fitPeriods(const Nest &nest, int64_t width) {
  for (const Nest::Place &place : nest.places)
    if (std::optional<unsigned> dim = nest.findColumnDim(place))
      if (auto index = dyn_cast<AffineBinaryOpExpr>(place.map.getResult(*dim)))
        width = std::gcd(width, index.getRHS().getLargestKnownDivisor());
  return width;
}

/// A long row is reduced in two vectors, since one would wait for its own last
/// addition.
static int64_t fitLanes(const Nest &nest, int64_t lanes) {
  constexpr int64_t kLongRow = 256;
  bool takesTwo =
      lanes > 1 && nest.hasReductions && nest.getColumnCount() >= kLongRow;
  return fitPeriods(nest, takesTwo ? 2 * lanes : lanes);
}

/// The places whose chunks are loaded or stored.
static SmallVector<Nest::Place> getStreams(const Nest &nest) {
  return llvm::filter_to_vector(nest.places, [&](const Nest::Place &place) {
    return nest.isInMemory(place) && nest.findColumnDim(place);
  });
}

/// What must hold for chunks of `width` to be whole, contiguous and aligned.
static SmallVector<Expr> getConditions(ImplicitLocOpBuilder &host,
                                       const Nest &nest, int64_t width,
                                       int64_t accessBytes) {
  SmallVector<Expr> conditions;
  auto requireMultiple = [&](Expr number, int64_t step) {
    conditions.push_back(equal(number & (step - 1), 0));
  };
  requireMultiple(
      getSize(host, nest.extents.back().buffer, nest.extents.back().dim),
      width);
  for (const Nest::Place &place : getStreams(nest)) {
    auto type = cast<MemRefType>(place.buffer.getType());
    int64_t bytes = getByteWidth(type.getElementType()),
            step = std::min(width, accessBytes / bytes);
    auto [strides, offset] = type.getStridesAndOffset();
    auto view = memref::ExtractStridedMetadataOp::create(host, place.buffer);
    auto prefer = [&](int64_t known, Value given) {
      Expr number(host, given);
      return ShapedType::isStatic(known) ? number.like(known) : number;
    };
    for (auto [dim, index] : llvm::enumerate(place.map.getResults())) {
      Expr stride = prefer(strides[dim], view.getStrides()[dim]);
      if (dim == nest.findColumnDim(place))
        conditions.push_back(equal(stride, 1));
      else if (index != 0)
        requireMultiple(stride, step);
    }
    requireMultiple(prefer(offset, view.getOffset()), step);
    if (Value root = rt::findAllocation(place.buffer);
        !root || !isa<memref::AllocOp, rt::ConstantOp>(root.getDefiningOp()))
      requireMultiple({host, memref::ExtractAlignedPointerAsIndexOp::create(
                                 host, place.buffer)},
                      step * bytes);
  }
  return conditions;
}

/// The widest chunk that the buffers may allow. Adds to `isAllowed` what only
/// the call can tell.
static int64_t chooseWidth(ImplicitLocOpBuilder &host, const Nest &nest,
                           int64_t accessBytes, Expr &isAllowed) {
  // Bytes get no wider chunks than 16-bit elements, which bounds the registers.
  int64_t width = 1;
  for (const Nest::Place &place : getStreams(nest))
    width = std::max(
        width,
        accessBytes / std::max<int64_t>(
                          getByteWidth(getElementTypeOrSelf(place.buffer)), 2));
  for (width = fitPeriods(nest, width); width > 1; width /= 2) {
    SmallVector<Expr> conditions =
        getConditions(host, nest, width, accessBytes);
    if (llvm::any_of(conditions,
                     [](Expr holds) { return matchPattern(holds, m_Zero()); }))
      continue;
    for (Expr holds : conditions)
      isAllowed = isAllowed & holds;
    break;
  }
  return width;
}

/// Without `widths`, chunks follow the workgroup's lanes.
static void emitLaunch(KernelModule &kernels, ImplicitLocOpBuilder &host,
                       ArrayRef<Nest> nests, ArrayRef<int64_t> widths) {
  auto getShape = [&](KernelKind kind) {
    return KernelShape::withoutProducts(kind, host.getF32Type());
  };
  KernelShape shape = getShape(KernelKind::RowPass);
  std::unique_ptr<Workgroup> usual =
      kernels.getBackend().createWorkgroup(host.getLoc(), shape);
  auto getWidth = [&](size_t index) {
    return widths.empty() ? fitLanes(nests[index], usual->getLaneCount())
                          : widths[index];
  };
  for (auto [index, nest] : llvm::enumerate(nests))
    if (int64_t threads = usual->getThreadCount();
        threads > 1 &&
        threads < NestKernel::chooseTeamSize(nest, getWidth(index)))
      shape = getShape(KernelKind::LongRowPass);

  Launch launch(kernels, host, shape);
  SmallVector<std::unique_ptr<NestKernel>> parts;
  for (auto [index, nest] : llvm::enumerate(nests))
    parts.push_back(
        std::make_unique<NestKernel>(launch, nest, getWidth(index)));
  Expr one = Expr::constant(host, host.getIndexType(), 1), blocks = one.like(0);
  for (auto &part : parts) {
    part->passScalars();
    blocks = part->countBlocksOnHost() + blocks;
  }
  launch.coverRows(one, blocks, one, Launch::Order::FirstRowsFirst);

  Expr block = launch.getWorkgroup().getBlockIndex();
  for (auto &part : parts) {
    Expr count = part->countBlocks();
    if (parts.size() == 1)
      part->emit(block);
    else
      when((0 <= block) & (block < count), [&] { part->emit(block); });
    block = block - count;
  }
  launch.finish(llvm::any_of(nests, std::mem_fn(&Nest::hasReductions))
                    ? "reduction"
                    : "elementwise");
}

void attn::launchNests(KernelModule &kernels, ImplicitLocOpBuilder &host,
                       ArrayRef<Nest> nests) {
  int64_t accessBytes = kernels.getBackend().getAccessBytes();
  if (accessBytes == 0)
    return emitLaunch(kernels, host, nests, /*widths=*/{});
  Expr isAllowed = Expr::constant(host, host.getI1Type(), 1);
  auto widths = llvm::map_to_vector(nests, [&](const Nest &nest) {
    return chooseWidth(host, nest, accessBytes, isAllowed);
  });
  branch(
      isAllowed, [&] { emitLaunch(kernels, host, nests, widths); },
      [&] { emitLaunch(kernels, host, nests, /*widths=*/{}); });
}
