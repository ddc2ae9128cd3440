//===- Torch.cpp - The ops of torch-mlir's tm_tensor ----------------------===//

#include "Foreign.h"

#include "Subscripts.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::attn;
using arith::AtomicRMWKind;

/// Of a region whose first argument is the new term.
static std::optional<AtomicRMWKind> readKind(Operation *op) {
  if (op->getNumRegions() != 1 || !op->getRegion(0).hasOneBlock())
    return std::nullopt;
  Block &body = op->getRegion(0).front();
  if (body.getNumArguments() != 2 || body.empty() ||
      body.back().getNumOperands() != 1)
    return std::nullopt;
  Value result = body.back().getOperand(0);
  if (result == body.getArgument(0))
    return AtomicRMWKind::assign;
  Operation *fold = result.getDefiningOp();
  if (!fold || !areArgumentsOf(body, fold->getOperands()))
    return std::nullopt;
  return getFoldKind(fold);
}

static Translation translateScan(ImplicitLocOpBuilder &builder, Operation *op,
                                 AtomicRMWKind kind) {
  auto dim = op->getAttrOfType<IntegerAttr>("dimension");
  auto isInclusive = op->getAttrOfType<BoolAttr>("inclusive");
  if (!dim || !isInclusive || !isInclusive.getValue() ||
      op->getNumResults() != 2 || !op->getResult(1).use_empty())
    return llvm::createStringError(
        "must be inclusive, and its accumulator unused");
  Value scan = ScanOp::create(builder, kind, op->getOperand(0), dim.getInt());
  return SmallVector<Value>{
      builder.createOrFold<tensor::CastOp>(op->getResultTypes()[0], scan),
      op->getOperand(2)};
}

/// Row `n` of the indices has the start of window `n` of the updates. A window
/// runs along the destination's last dimensions.
static Translation translateScatter(ImplicitLocOpBuilder &builder,
                                    Operation *op, AtomicRMWKind kind) {
  Value updates = op->getOperand(0), starts = op->getOperand(1),
        destination = op->getOperand(2);
  auto getRank = [](Value tensor) {
    return cast<ShapedType>(tensor.getType()).getRank();
  };
  auto dims = op->getAttrOfType<DenseI64ArrayAttr>("dimension_map");
  int64_t rank = getRank(destination), windowRank = getRank(updates) - 1;
  if (!dims || op->getNumResults() != 1 || getRank(starts) != 2 ||
      windowRank < 0 || windowRank > rank ||
      llvm::any_of(dims.asArrayRef(),
                   [&](int64_t dim) { return dim < 0 || dim >= rank; }))
    return llvm::createStringError("has dimensions that do not fit together");
  SmallVector<Subscript> subscripts(rank);
  for (int64_t dim : llvm::seq(windowRank))
    subscripts[rank - windowRank + dim].window = dim + 1;
  for (auto [column, dim] : llvm::enumerate(dims.asArrayRef()))
    subscripts[dim].start = {takeIndex(builder, starts, 1, column),
                             {0, Indexed::kFirst}};
  return SmallVector<Value>{createScatter(builder, kind, destination, updates,
                                          subscripts, /*dropsOutside=*/false)};
}

Translation attn::translateTorchOp(ImplicitLocOpBuilder &builder,
                                   Operation *op) {
  StringRef name = op->getName().stripDialect();
  if (name != "scan" && name != "scatter")
    return llvm::createStringError(
        explainRefusal(op->getName().getStringRef()));
  std::optional<AtomicRMWKind> kind = readKind(op);
  if (!kind || op->getNumOperands() != 3 ||
      !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>))
    return llvm::createStringError(
        "must take three tensors, and fold by a sum, a product, a maximum or a "
        "minimum");
  return (name == "scan" ? translateScan : translateScatter)(builder, op,
                                                             *kind);
}
