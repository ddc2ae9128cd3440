//===- VariantOperands.cpp - What a kernel reads for a variant ------------===//

#include "VariantOperands.h"

#include "Geometry.h"
#include "Kernel/Core/Broadcast.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::attn;

static Value emitPositionTable(Launch &user, const LocalAttention &attention,
                               bool ofKeys) {
  ImplicitLocOpBuilder &host = user.getHost();
  Expr count =
      ofKeys ? attention.countKeys(host) : getCount(host, attention.queries);
  Value buffer = user.allocateWords({count});
  Launch launch = user.createHelper(KernelKind::RowPass);
  DeviceArray table = launch.passArray(buffer, ATTN_RT_WRITE);
  Positions<Expr> positions = ofKeys ? Sequences::passKeys(launch, attention)
                                     : launch.passSet(attention.queries);
  launch.coverRows(count.like(1), count.like(1), count,
                   Launch::Order::FirstRowsFirst);
  RowBlock block = launch.getRowBlock();
  launch.getWorkgroup().shareLoop(
      block.first, block.first + block.count.to(block.first.getType()), {},
      [&](Expr row) {
        table.at(row).store(positions.getPosition(row).to(table.start.element));
      });
  launch.finish("attention_positions");
  return buffer;
}

RowPositions::RowPositions(Launch &launch, const LocalAttention &attention,
                           bool ofKeys) {
  Positions<Expr> positions = getPositions(
      launch.getHost(), ofKeys ? attention.keys : attention.queries);
  if ((ofKeys && attention.variant.has(Clause::Pages) &&
       !attention.holdsWholePages()) ||
      !llvm::all_of(positions.getLevels(), [](const auto &level) {
        const auto *run = std::get_if<IndexSet<Expr>>(&level);
        return run &&
               isEqualConstantIntOrValue(Value(run->block), Value(run->stride));
      }))
    table = launch.passArray(emitPositionTable(launch, attention, ofKeys),
                             ATTN_RT_READ);
}

Expr RowPositions::get(const Positions<Expr> &set, Expr index) const {
  Type i32 = index.getBuilder().getI32Type();
  if (table)
    return table->read(min(index, set.count.to(i32) - 1));
  return set.getPosition(set.count.like(0)).to(i32) + index;
}

VariantOperands::VariantOperands(Launch &launch,
                                 const LocalAttention &attention) {
  Clauses clauses = attention.variant.clauses;
  if (launch.getShape().hasProducts() ? attention.packsMask()
                                      : attention.scannedMask.has_value())
    maskBits.emplace(launch, *attention.wave->mask);
  if (attention.packsMask())
    clauses = clauses.without(Clause::Allow);
  if (launch.getWorkgroup().fetchesBias() && launch.getShape().biasBytes != 0 &&
      !launch.getShape().packsHeads()) {
    tiledBias = launch.passBroadcastTensor(
        keepDistinct(launch.getHost(), clauses.get(Clause::Bias), kPairQuery));
    clauses = clauses.without(Clause::Bias);
  }
  for (auto [array, clause] : {std::pair(&bias, Clause::Bias),
                               {&allow, Clause::Allow},
                               {&querySegments, Clause::QuerySegments},
                               {&keySegments, Clause::KeySegments},
                               {&seed, Clause::Seed}})
    if (Value buffer = clauses.get(clause))
      *array = launch.passArray(buffer, ATTN_RT_READ);
  for (auto [array, clause] : {std::pair(&keyScales, Clause::KeyHeadScales),
                               {&keyScales, Clause::KeyTokenScales},
                               {&valueScales, Clause::ValueHeadScales},
                               {&valueScales, Clause::ValueTokenScales}})
    if (Value buffer = clauses.get(clause))
      *array = launch.passBroadcastView(buffer);
  if (launch.getShape().hasProducts()) {
    scales.emplace_back(launch, attention.scale);
    if (Scale factor = attention.getScoreFactor(); factor.isFixed)
      scales.emplace_back(launch, factor);
  }
  if (querySegments && attention.wave) {
    queryRanges =
        launch.passArray(attention.wave->queries.ranges, ATTN_RT_READ);
    keyRanges = launch.passArray(attention.wave->keys.ranges, ATTN_RT_READ);
  }
  if (clauses.get(Clause::Documents))
    documents.emplace(launch, attention);
  for (Value buffer : clauses.getCaptures())
    captures.push_back({launch.passArray(buffer, ATTN_RT_READ), {}});
  if (attention.needsPositions() && launch.getShape().hasProducts()) {
    queries.emplace(launch, attention, /*ofKeys=*/false);
    keys.emplace(launch, attention, /*ofKeys=*/true);
  }
}

void VariantOperands::passScalars(Launch &launch,
                                  const LocalAttention &attention) {
  for (auto [capture, buffer] :
       llvm::zip_equal(captures, attention.variant.clauses.getCaptures()))
    for (int64_t dim : llvm::seq(cast<ShapedType>(buffer.getType()).getRank()))
      capture.extents.push_back(launch.passExtent(buffer, dim));
  if (!scales.empty()) {
    scoreScale = scales.front().pass(launch);
    scale = scoreScale.whole;
    if (scales.size() > 1)
      scoreScale = scales.back().pass(launch);
  }
  if (maskBits)
    maskBits->passScalars(launch);
  if (tiledBias) {
    ImplicitLocOpBuilder &host = launch.getHost();
    Expr rows = countDistinct(host, attention.variant.clauses.get(Clause::Bias),
                              kPairQuery);
    biasRowStep = launch.passScalar(clampTo(rows - 1, 1)).to(host.getI32Type());
  }
  if (attention.needsPositions())
    batches = launch.passSet(attention.batches);
}
