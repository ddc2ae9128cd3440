//===- Geometry.cpp - Which rows meet in local attention ------------------===//

#include "Geometry.h"

#include "SegmentRanges.h"
#include "attn/Dialect/Attn/IR/Limits.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::attn;

constexpr int64_t kMaxLocalRows = int64_t{1} << 30;

KernelShape LocalAttention::getShape(KernelKind kind) const {
  auto key = cast<ShapedType>(keyType);
  KernelShape shape{kind, key.getElementType(), key.getDimSize(kFeatureDim),
                    getValueSize(), mask && mask.getCausal()};
  if (Value bias = variant.clauses.get(Clause::Bias))
    if (auto type = cast<ShapedType>(bias.getType());
        type.getDimSize(kPairKey) != 1)
      shape.biasBytes = getByteWidth(type.getElementType());
  shape.hasSoftcap = variant.softcap.has_value();
  shape.isSparse = isSparse();
  shape.hasPlainGradients = !hasSlope() && variant.dropout == 0;
  return shape;
}

void LocalAttention::scanMaskFor(const Backend &backend) {
  if (!backend.isManyThreaded())
    return;
  if (variant.has(Clause::Allow)) {
    scannedMask = Clause::Allow;
    return;
  }
  // A bias that all heads share is most often a mask, and is cheap to read
  // once more.
  Value bias = variant.clauses.get(Clause::Bias);
  if (bias && !getPairDim(Clause::Bias, bias.getType(), kPairHead) &&
      getPairDim(Clause::Bias, bias.getType(), kPairKey))
    scannedMask = Clause::Bias;
}

/// How many heads with `rows` rows of `rowBytes` fit the device's shared cache.
static Expr countCachedHeads(Launch &launch, Expr rows, int64_t rowBytes) {
  return max(
      launch.getBackend().getSharedCacheBytes() / rowBytes / max(rows, 1), 1);
}

/// Blocks differ in length under a mask. A persistent kernel has so few running
/// at a time that a long one must not start last.
static bool needsLongestFirst(Launch &launch, const LocalAttention &attention) {
  return (attention.mask || attention.isSparse()) &&
         launch.getWorkgroup().isPersistent();
}

static int64_t getPairBytes(const KernelShape &shape) {
  return (shape.headSize + shape.valueSize) * getByteWidth(shape.element);
}

static void coverRows(Launch &launch, const LocalAttention &attention,
                      Value heads, Value rows, Launch::Order order) {
  auto count = [&](Value set) { return getCount(launch.getHost(), set); };
  const std::optional<Wave> &wave = attention.wave;
  launch.coverRows(count(attention.batches), count(heads),
                   wave ? wave->rowCount : count(rows), order);
  if (wave)
    launch.startAtRow(wave->firstRow);
}

void LocalAttention::coverQueries(Launch &launch) const {
  auto count = [&](Value set) { return getCount(launch.getHost(), set); };
  // Late queries see the most keys.
  coverRows(launch, *this, heads, queries, Launch::Order::LastRowsFirst);
  if (needsLongestFirst(launch, *this))
    launch.interleaveHeads(
        countCachedHeads(launch, count(keys),
                         getPairBytes(getShape(KernelKind::Forward))) *
        groupSize);
}

void LocalAttention::coverKeys(Launch &launch) const {
  auto count = [&](Value set) { return getCount(launch.getHost(), set); };
  // Early keys are seen by the most queries.
  coverRows(launch, *this, keyHeads, keys, Launch::Order::FirstRowsFirst);
  // The sum of dQ takes as many bytes again as Q and dout.
  if (needsLongestFirst(launch, *this))
    launch.interleaveHeads(
        countCachedHeads(launch, count(queries),
                         2 * getPairBytes(getShape(KernelKind::KeyGradients))));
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
    Expr count = getCount(host, rows);
    CheckOp::create(host, subject, count, count.like(0),
                    count.like(kMaxLocalRows));
  }
  if (!needsPositions() && !variant.has(Clause::Documents))
    return;
  for (Value length : {queryLength, keyLength})
    CheckOp::create(host,
                    needsPositions() ? "a length under regions or dropout"
                                     : "a length under documents",
                    length, Expr(host, length).like(0),
                    Expr(host, length).like(INT32_MAX));
}

static std::optional<TileLists> passLists(Launch &launch,
                                          const LocalAttention &attention) {
  const KernelShape &shape = launch.getShape();
  if (!attention.isSparse() || !shape.hasProducts() ||
      shape.kind == KernelKind::BiasGradient)
    return std::nullopt;
  return TileLists(launch, attention);
}

Geometry::Geometry(Launch &launch, const LocalAttention &attention)
    : attention(attention), operands(launch, attention),
      lists(passLists(launch, attention)), groupSize(attention.groupSize),
      heads(launch.passSet(attention.heads)),
      keyHeads(launch.passSet(attention.keyHeads)),
      queries(launch.passSet(attention.queries)),
      keys(launch.passSet(attention.keys)),
      queryLength(launch.passScalar(attention.queryLength)),
      keyLength(launch.passScalar(attention.keyLength)) {
  // As a parameter, it lets dilated branches share their kernels.
  ImplicitLocOpBuilder &host = launch.getHost();
  if (attention.mask && attention.mask.isDilated())
    segment = launch.passScalar(
        Expr::constant(host, host.getIndexType(),
                       attention.mask.getBranches().front().segment));
  operands.passScalars(launch, attention);
  if (lists)
    lists->passScalars(launch, attention);
  if (operands.keyLengths && launch.getShape().hasProducts())
    checkKeyLengths(launch);
}

/// The first block checks them all, which takes no launch and no register of
/// the main loop.
void Geometry::checkKeyLengths(Launch &launch) const {
  Workgroup &workgroup = launch.getWorkgroup();
  ImplicitLocOpBuilder &host = launch.getHost();
  Expr count = launch.passScalar(getCount(host, attention.batches));
  when(equal(workgroup.getBlockIndex(), 0), [&] {
    workgroup.shareLoop(count.like(0), count, {}, [&](Expr batch) {
      launch.failIf(keyLength <
                        operands.keyLengths->read(batch).to(count.getType()),
                    host.getLoc(), kKeyLengthTooLarge);
    });
  });
}

Expr Geometry::getKeyLength(Expr batch) const {
  if (!operands.keyLengths)
    return keyLength;
  return clampTo(operands.keyLengths->read(batch).to(keyLength.getType()),
                 keyLength);
}

Positions<Expr> Geometry::getKeys(Expr batch) const {
  return operands.keyLengths
             ? keys.slice(batch.like(0), keys.countBelow(getKeyLength(batch)))
             : keys;
}

Mask<Expr> Geometry::getMask(Expr batch) const {
  Band<Expr> band(attention.mask, queryLength, getKeyLength(batch));
  band.segment = segment;
  Mask<Expr> mask(band, queries, getKeys(batch));
  if (operands.documents)
    operands.documents->applyTo(mask, batch, queries.count, keys.count);
  return mask;
}

static RowChoice findPadding(const DeviceArray &ids, const DeviceArray &ranges,
                             int64_t tileSize, Expr count, Expr batch,
                             Expr firstRow, std::optional<Expr> isPossible) {
  Type i32 = ids.start.element;
  Expr first = firstRow.to(i32);
  TileSpan tile = TileSpan::of((first / tileSize).toUnsigned(batch.getType()));
  return {SegmentRange::read(ranges, batch, tile, isPossible).lowest < 0,
          [=](Expr row) {
            return ids.read({batch, min(first + row, count.to(i32) - 1)},
                            isPossible) < 0;
          }};
}

std::optional<RowChoice>
Geometry::findPaddedQueries(Expr batch, Expr first,
                            std::optional<Expr> isPossible) const {
  if (!operands.querySegments)
    return std::nullopt;
  return findPadding(*operands.querySegments, *operands.queryRanges,
                     attention.wave->queries.tileSize, queries.count, batch,
                     first, isPossible);
}

std::optional<RowChoice>
Geometry::findPaddedKeys(Expr batch, Expr first,
                         std::optional<Expr> isPossible) const {
  if (!operands.keySegments)
    return std::nullopt;
  return findPadding(*operands.keySegments, *operands.keyRanges,
                     attention.wave->keys.tileSize, keys.count, batch, first,
                     isPossible);
}

TileRange<Expr> attn::toUniform(Workgroup &workgroup,
                                const TileRange<Expr> &tiles) {
  auto convert = [&](Expr tile) {
    std::optional<int64_t> constant = getConstantIntValue(Value(tile));
    return constant ? workgroup.getInteger(*constant)
                    : workgroup.toUniform(tile);
  };
  return {convert(tiles.begin), convert(tiles.fullBegin),
          convert(tiles.fullEnd), convert(tiles.end)};
}
