//===- Plans.cpp - Tile sizes for each architecture -----------------------===//
//
// The tensor-core sizes start from those published for FlashAttention-2 and 3,
// and are smaller where ptxas would spill registers.
//
//===----------------------------------------------------------------------===//

#include "Plans.h"

#include "MmaSync.h"

using namespace mlir;
using namespace mlir::attn;

namespace {
struct PlanRow {
  /// The larger of D and Dv.
  int64_t maxHeadSize;
  Plan forward, causalForward, keyGradients, queryGradient;
};
} // namespace

/// 99 KiB: sm_86, sm_89, sm_120. Up to head size 128, two forward blocks share
/// a multiprocessor.
static constexpr PlanRow kSmallPlans[] = {
    {64, {128, 64, 4}, {128, 64, 4}, {128, 64, 8}, {128, 64, 8}},
    {96, {128, 64, 4}, {64, 64, 4}, {128, 64, 8}, {128, 64, 8}},
    {128, {128, 32, 4}, {64, 64, 4}, {128, 32, 8}, {128, 64, 8}},
    {192, {64, 64, 4}, {64, 64, 4}, {64, 32, 4}, {64, 64, 4}},
    {256, {64, 64, 4}, {64, 64, 4}, {64, 16, 4}, {64, 32, 4}},
};

/// 163 KiB: sm_80.
static constexpr PlanRow kMediumPlans[] = {
    {64, {128, 64, 4}, {128, 64, 4}, {128, 64, 8}, {128, 64, 8}},
    {128, {128, 64, 4}, {128, 64, 4}, {128, 64, 8}, {128, 64, 8}},
    {192, {128, 64, 8}, {128, 64, 8}, {128, 32, 8}, {128, 64, 8}},
    {256, {128, 64, 8}, {128, 64, 8}, {64, 64, 4}, {128, 32, 8}},
};

/// 227 KiB: sm_90, sm_100.
static constexpr PlanRow kLargePlans[] = {
    {64, {128, 64, 4}, {128, 64, 4}, {128, 64, 8}, {128, 64, 8}},
    {128, {128, 64, 4}, {128, 64, 4}, {128, 64, 8}, {128, 64, 8}},
    {192, {128, 64, 8}, {128, 64, 8}, {128, 32, 8}, {128, 64, 8}},
    {256, {64, 64, 4}, {64, 64, 4}, {128, 32, 8}, {128, 32, 8}},
};

/// sm_90a. A consumer has up to 240 registers, or 160 if there are three.
static constexpr PlanRow kHopperPlans[] = {
    {64,
     {192, 128, 12, 2},
     {192, 128, 12, 2},
     {128, 128, 8, 2},
     {128, 128, 8, 2}},
    {128,
     {128, 128, 8, 2},
     {128, 128, 8, 2},
     {128, 64, 8, 2},
     {128, 128, 8, 2}},
    {192, {128, 96, 8, 2}, {128, 96, 8, 2}, {128, 64, 8, 2}, {128, 64, 8, 2}},
    {256, {128, 64, 8, 2}, {128, 64, 8, 2}, {128, 32, 8, 2}, {128, 32, 8, 2}},
};

static ArrayRef<PlanRow> getTable(const Target &target) {
  if (target.hasHopperKernels())
    return kHopperPlans;
  if (target.sharedBytes >= 227 * 1024)
    return kLargePlans;
  if (target.sharedBytes >= 163 * 1024)
    return kMediumPlans;
  return kSmallPlans;
}

/// For f32 and f64 on every chip: the backward pass's four panels fill 96 KiB.
static Plan chooseFmaPlan(int64_t rowBytes) {
  if (rowBytes <= 256)
    return {64, 32, 4};
  if (rowBytes <= 512)
    return {64, 16, 8};
  if (rowBytes <= 1024)
    return {32, 16, 4};
  return {16, 8, 2};
}

/// A single warp with the fewest rows that it can have. Its panels of K and V
/// are small enough for several blocks to share a multiprocessor.
static Plan chooseDecodingPlan(Type element, int64_t rowBytes) {
  constexpr int64_t kPanelBytes = 16 * 1024;
  int64_t columns = llvm::bit_floor<uint64_t>(kPanelBytes / rowBytes);
  if (nvidia::usesTensorCores(element))
    return {16, std::min<int64_t>(columns, 128), 1};
  return {8, std::min<int64_t>(columns, 32), 1};
}

bool nvidia::fitsBothKeyGradients(const KernelShape &shape) {
  // In registers of one thread, for the fewest rows that a warp can have.
  constexpr int64_t kBudget = 160;
  int64_t columns = shape.headSize + shape.valueSize;
  return (shape.element.isF32() ? columns / 4 : columns / 2) <= kBudget;
}

Plan nvidia::choosePlan(const Target &target, const KernelShape &shape) {
  if (shape.kind == KernelKind::RowPass)
    return {64, MmaSync::kStep, 4};
  if (shape.kind == KernelKind::Merge || shape.kind == KernelKind::Scan)
    return {8, MmaSync::kStep, 1};
  int64_t headSize = std::max(shape.headSize, shape.valueSize);
  int64_t rowBytes = headSize * getByteWidth(shape.element);
  if (shape.kind == KernelKind::Decoding)
    return chooseDecodingPlan(shape.element, rowBytes);
  if (!usesTensorCores(shape.element))
    return chooseFmaPlan(rowBytes);
  // The four panels of the first fill up to 96 KiB.
  if (shape.kind == KernelKind::BiasGradient ||
      shape.kind == KernelKind::WeightSums)
    return {64, headSize <= 128 ? 64 : 32, 4};

  const PlanRow &row = *llvm::find_if(getTable(target), [&](PlanRow row) {
    return headSize <= row.maxHeadSize;
  });
  if (shape.kind == KernelKind::Forward)
    return shape.causal ? row.causalForward : row.forward;
  return shape.kind == KernelKind::KeyGradients ? row.keyGradients
                                                : row.queryGradient;
}

FailureOr<Plan> nvidia::readPlan(Location loc, ArrayRef<int64_t> numbers,
                                 bool isPipelined) {
  auto isMultiple = [](int64_t size, int64_t step) {
    return size > 0 && size <= 256 && size % step == 0;
  };
  if (isPipelined) {
    if (numbers.size() == 3 || numbers.size() == 4) {
      Plan plan{numbers[0], numbers[1], numbers[2],
                numbers.size() == 4 ? numbers[3] : 2};
      if (llvm::is_contained({8, 12}, plan.warps) &&
          plan.rows == plan.warps * MmaSync::kStep &&
          isMultiple(plan.columns, MmaSync::kStep) && plan.stages >= 1 &&
          plan.stages <= 4)
        return plan;
    }
    return emitError(
               loc, "a plan for sm_90a is rows,columns,warps[,stages]: 8 or 12 "
                    "warps with 16 rows each, "
                    "up to 256 columns in steps of 16, and 1 to 4 stages; got ")
           << numbers;
  }
  if (numbers.size() == 3) {
    Plan plan{numbers[0], numbers[1], numbers[2]};
    if (llvm::is_contained({1, 2, 4, 8, 16}, plan.warps) &&
        isMultiple(plan.rows, plan.warps * MmaSync::kStep) &&
        isMultiple(plan.columns, MmaSync::kStep))
      return plan;
  }
  return emitError(loc, "a plan is rows,columns,warps: 1, 2, 4, 8 or 16 warps, "
                        "and up to 256 rows and columns, in steps of 16 for "
                        "each warp and of 16; got ")
         << numbers;
}
