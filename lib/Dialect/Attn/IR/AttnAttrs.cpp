//===- AttnAttrs.cpp - Shardings, masks and strategies --------------------===//

#include "attn/Dialect/Attn/IR/Attn.h"

#include "Verifiers.h"
#include "attn/Dialect/Attn/IR/Limits.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace mlir::attn;

#include "attn/Dialect/Attn/IR/AttnEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "attn/Dialect/Attn/IR/AttnAttrs.cpp.inc"

void AttnDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "attn/Dialect/Attn/IR/AttnAttrs.cpp.inc"
      >();
}

SplitAttr SplitAttr::getWhole(MLIRContext *context) {
  return get(context, {}, Layout::Contiguous, /*block=*/1, {});
}

SplitAttr SplitAttr::getOpen(MLIRContext *context) {
  return get(context, {}, Layout::Open, /*block=*/1, {});
}

bool SplitAttr::sharesAxisWith(SplitAttr other) const {
  return llvm::any_of(getAxes(), [&](StringAttr axis) {
    return llvm::is_contained(other.getAxes(), axis);
  });
}

bool SplitAttr::hasSameAxesAs(SplitAttr other) const {
  return std::ranges::is_permutation(getAxes(), other.getAxes());
}

static LogicalResult verifyWeights(EmitErrorFn emitError,
                                   ArrayRef<int64_t> weights) {
  int64_t sum = 0;
  for (int64_t weight : weights) {
    if (weight < 0)
      return emitError() << "weights must not be negative, but one is "
                         << weight;
    if (weight > kMaxWeightSum - sum)
      return emitError() << "the weight " << weight
                         << " takes the sum of the weights above the limit of "
                         << kMaxWeightSum;
    sum += weight;
  }
  if (sum == 0)
    return emitError() << "weights [" << weights << "] sum to 0";
  return success();
}

SplitAttr SplitAttr::getWeighted(EmitErrorFn emitError, MLIRContext *context,
                                 ArrayRef<StringAttr> axes,
                                 ArrayRef<int64_t> weights) {
  if (failed(verifyWeights(emitError, weights)))
    return nullptr;
  SmallVector<int64_t> sums{0};
  std::partial_sum(weights.begin(), weights.end(), std::back_inserter(sums));
  return getChecked(emitError, context, axes, Layout::Weighted,
                    /*block=*/int64_t{1}, ArrayRef(sums));
}

SmallVector<int64_t> SplitAttr::getWeights() const {
  SmallVector<int64_t> weights;
  for (size_t part = 1; part < getWeightSums().size(); ++part)
    weights.push_back(getWeightSums()[part] - getWeightSums()[part - 1]);
  return weights;
}

LogicalResult SplitAttr::verify(EmitErrorFn emitError,
                                ArrayRef<StringAttr> axes, Layout layout,
                                int64_t block, ArrayRef<int64_t>) {
  if (axes.empty() && layout != Layout::Contiguous && layout != Layout::Open)
    return emitError() << "the layout '" << stringifyLayout(layout)
                       << "' needs at least one axis";
  if (failed(verifyDistinctAxes(emitError, axes)))
    return failure();
  return verifyPositiveUpTo(emitError, "the stripe", block, kMaxStripe);
}

LogicalResult ShardingAttr::verify(EmitErrorFn emitError, FlatSymbolRefAttr,
                                   ArrayRef<SplitAttr> splits,
                                   StageAttr stage) {
  SmallVector<StringAttr> axes;
  if (stage)
    axes.push_back(stage.getAxis());
  for (SplitAttr split : splits)
    llvm::append_range(axes, split.getAxes());
  return verifyDistinctAxes(emitError, axes);
}

LogicalResult MaskAttr::verify(EmitErrorFn emitError, bool, bool, int64_t left,
                               int64_t right, ArrayRef<Branch> branches,
                               bool torchscaleOffsets) {
  if (std::min(left, right) < kOpen)
    return emitError()
           << "a side of a window is -1 or not negative, but one is "
           << std::min(left, right);
  if (torchscaleOffsets && branches.empty())
    return emitError() << "'torchscale_offsets' needs 'dilated'";
  if (std::ssize(branches) > kMaxBranches)
    return emitError() << "there are " << branches.size()
                       << " dilated branches, above the limit of "
                       << kMaxBranches;
  return success(llvm::all_of(branches, [&](Branch branch) {
    return succeeded(verifyPositiveUpTo(emitError, "a branch's segment",
                                        branch.segment, kMaxExtent)) &&
           succeeded(verifyPositiveUpTo(emitError, "a branch's dilation",
                                        branch.rate, kMaxExtent));
  }));
}

MaskAttr MaskAttr::forAnyKeyLength() const {
  if (!getBottomRight())
    return *this;
  return get(getContext(), getCausal(), getBottomRight(), kOpen, getRight(),
             getBranches(), getTorchscaleOffsets());
}

MaskAttr MaskAttr::withinBranch(Branch branch) const {
  return get(getContext(), getCausal(), getBottomRight(), getLeft(), getRight(),
             Branch{branch.segment, 1}, /*torchscaleOffsets=*/false);
}

LogicalResult LinkAttr::verify(EmitErrorFn emitError, FloatAttr bandwidth,
                               FloatAttr latency) {
  double bytes = bandwidth.getValueAsDouble(),
         seconds = latency.getValueAsDouble();
  if (!(bytes >= 1 && seconds >= 0 && std::isfinite(bytes + seconds)))
    return emitError() << "a link needs a finite bandwidth of at least 1.0 and "
                          "a finite latency that is not negative, but got "
                       << bytes << " and " << seconds;
  return success();
}

LinkAttr LinkAttr::getNamed(MLIRContext *context, StringRef name) {
  // Round figures for one direction of an A100's NVLink, of PCIe 4.0 x16 and of
  // a 100 Gbit/s network.
  static constexpr std::tuple<StringLiteral, double, double> kLinks[] = {
      {"nvlink", 250e9, 5e-6}, {"pcie", 20e9, 10e-6}, {"network", 10e9, 20e-6}};
  Builder builder(context);
  for (auto [known, bandwidth, latency] : kLinks)
    if (known == name)
      return get(context, builder.getF64FloatAttr(bandwidth),
                 builder.getF64FloatAttr(latency));
  return nullptr;
}

LogicalResult StrategyAttr::verify(EmitErrorFn emitError,
                                   ArrayRef<StringAttr> axes,
                                   ArrayRef<Strategy> strategies) {
  if (strategies.size() != std::max<size_t>(axes.size(), 1))
    return emitError() << "expected one strategy, or one for each named axis, "
                          "but got "
                       << strategies.size() << " for " << axes.size()
                       << " axes";
  return verifyDistinctAxes(emitError, axes);
}

Strategy StrategyAttr::getStrategyOn(StringAttr axis) const {
  if (getAxes().empty())
    return getStrategies().front();
  for (auto [named, strategy] : llvm::zip_equal(getAxes(), getStrategies()))
    if (named == axis)
      return strategy;
  return Strategy::Auto;
}
