//===- Likeness.cpp - What looks like attention, however it is spelled ----===//

#include "Likeness.h"

#include "attn/Analysis/Scalar/Structured.h"
#include "attn/Dialect/Attn/IR/Attn.h"
#include "attn/Dialect/Attn/IR/Limits.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::attn;

/// How far back a product is looked for.
constexpr size_t kMaxTensors = 128;

/// A weight has fewer dimensions than the activations that it is applied to.
static bool multipliesActivations(linalg::LinalgOp product) {
  auto getRank = [&](unsigned side) {
    return product.getRank(product.getDpsInputOperand(side));
  };
  return !Contraction::of(product)->batch.empty() || getRank(0) == getRank(1) ||
         std::min(getRank(0), getRank(1)) > 2;
}

static bool exponentiates(Value tensor) {
  auto op = tensor.getDefiningOp<linalg::LinalgOp>();
  return op && !op.getBlock()->getOps<math::ExpOp>().empty();
}

static bool normalises(Operation *op) {
  auto isSummed = [](Operation *user) {
    auto structured = dyn_cast<linalg::LinalgOp>(user);
    return structured && isSum(structured) && !Contraction::of(structured);
  };
  // A conversion may lie between them.
  auto leadsToSum = [&](Operation *user) {
    return isSummed(user) || llvm::any_of(user->getUsers(), isSummed);
  };
  return isa<linalg::SoftmaxOp>(op) ||
         (exponentiates(op->getResult(0)) &&
          (isSummed(op) || llvm::any_of(op->getUsers(), leadsToSum)));
}

linalg::LinalgOp attn::findScoreProduct(Value weights) {
  // Each with whether a normalisation follows it.
  SetVector<std::pair<Value, unsigned>> tensors;
  tensors.insert({weights, false});
  for (size_t next = 0; next < std::min(tensors.size(), kMaxTensors); ++next) {
    auto [tensor, isScore] = tensors[next];
    Operation *op = tensor.getDefiningOp();
    if (!op || isa<SdpaOp>(op))
      continue;
    if (auto product = dyn_cast<linalg::LinalgOp>(op);
        product && Contraction::of(product)) {
      if (isScore && multipliesActivations(product))
        return product;
      continue;
    }
    isScore |= normalises(op);
    for (Value operand : getTensorOperands(op))
      tensors.insert({operand, isScore});
  }
  return nullptr;
}

void attn::remarkOnScores(linalg::LinalgOp product, StringRef reason) {
  auto type = cast<ShapedType>(product->getResult(0).getType());
  double bytes = getByteWidth(type.getElementType());
  for (int64_t extent : type.getShape())
    bytes *= ShapedType::isStatic(extent) ? extent : 1;
  InFlightDiagnostic remark = emitRemark(product.getLoc());
  remark << "attention keeps all its scores in memory, since " << reason
         << "; each " << type
         << llvm::formatv(" takes {0:F0} bytes", bytes).str();
  if (!type.hasStaticShape())
    remark << " times its dynamic extents";
}
