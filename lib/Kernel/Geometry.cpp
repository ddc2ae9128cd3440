//===- Geometry.cpp - Which rows meet in local attention ------------------===//

#include "Geometry.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::attn;

constexpr int64_t kMaxLocalRows = int64_t{1} << 30;

KernelShape LocalAttention::getShape(KernelKind kind) const {
  auto key = cast<ShapedType>(keyType);
  return {kind, key.getElementType(), key.getDimSize(kFeatureDim),
          getValueSize(), mask && mask.getCausal()};
}

/// How many heads may have `rows` rows of `rowBytes` in a GPU's L2 cache.
static Expr countCachedHeads(Expr rows, int64_t rowBytes) {
  constexpr int64_t kCacheBytes = 32 << 20;
  return max(kCacheBytes / rowBytes / max(rows, 1), 1);
}

/// Blocks differ in length under a mask. A persistent kernel has so few running
/// at a time that a long one must not start last.
static bool needsLongestFirst(Launch &launch, MaskAttr mask) {
  return mask && launch.getWorkgroup().isPipelined();
}

static int64_t getPairBytes(const KernelShape &shape) {
  return (shape.headSize + shape.valueSize) * getByteWidth(shape.element);
}

void LocalAttention::coverQueries(Launch &launch) const {
  auto count = [&](Value set) { return getRun(launch.getHost(), set).count; };
  // Late queries see the most keys.
  launch.coverRows(count(batches), count(heads), count(queries),
                   Launch::Order::LastRowsFirst);
  if (needsLongestFirst(launch, mask))
    launch.interleaveHeads(
        countCachedHeads(count(keys),
                         getPairBytes(getShape(KernelKind::Forward))) *
        groupSize);
}

void LocalAttention::coverKeys(Launch &launch) const {
  auto count = [&](Value set) { return getRun(launch.getHost(), set).count; };
  // Early keys are seen by the most queries.
  launch.coverRows(count(batches), count(keyHeads), count(keys),
                   Launch::Order::FirstRowsFirst);
  // The sum of dQ takes as many bytes again as Q and dout.
  if (needsLongestFirst(launch, mask))
    launch.interleaveHeads(countCachedHeads(
        count(queries), 2 * getPairBytes(getShape(KernelKind::KeyGradients))));
}

Value LocalAttention::allocateScores(ImplicitLocOpBuilder &host,
                                     ArrayRef<Value> sizes,
                                     int64_t columns) const {
  SmallVector<int64_t> shape(sizes.size(), ShapedType::kDynamic);
  shape.push_back(columns);
  auto type =
      MemRefType::get(shape, getScoreType(getElementTypeOrSelf(keyType)),
                      AffineMap(), rt::getDeviceMemorySpace(host.getContext()));
  return memref::AllocOp::create(host, type, sizes);
}

void LocalAttention::checkLengths(ImplicitLocOpBuilder &host) const {
  for (auto [subject, rows] : {std::pair("a rank's query length", queries),
                               std::pair("a rank's key length", keys)}) {
    Expr count = getRun(host, rows).count;
    CheckOp::create(host, subject, count, count.like(0),
                    count.like(kMaxLocalRows));
  }
}

Geometry::Geometry(Launch &launch, const LocalAttention &attention)
    : groupSize(attention.groupSize), heads(launch.passSet(attention.heads)),
      keyHeads(launch.passSet(attention.keyHeads)),
      queries(launch.passSet(attention.queries)),
      keys(launch.passSet(attention.keys)),
      mask{attention.mask, queries, keys,
           launch.passScalar(attention.queryLength),
           launch.passScalar(attention.keyLength)} {}
