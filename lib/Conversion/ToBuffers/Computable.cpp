//===- Computable.cpp - What kernels and views can stand for --------------===//

#include "Computable.h"

#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "attn/Dialect/Runtime/Runtime.h"
#include "attn/types.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::attn;

LogicalResult attn::checkResults(linalg::GenericOp op) {
  SmallVector<int64_t> extents = op.getStaticLoopRanges();
  for (OpOperand &init : op.getDpsInitsMutable()) {
    AffineMap map = op.getMatchingIndexingMap(&init);
    bool isOnce = llvm::all_of(
        llvm::zip_equal(map.getResults(), op.getShape(&init)), [&](auto use) {
          auto [index, extent] = use;
          return isa<AffineDimExpr>(index)
                     ? llvm::count(map.getResults(), index) == 1
                     : index == 0 && extent == 1;
        });
    for (auto [loop, kind] : llvm::enumerate(op.getIteratorTypesArray()))
      isOnce &= linalg::isParallelIterator(kind)
                    ? map.isFunctionOfDim(loop) || extents[loop] == 1
                    : !map.isFunctionOfDim(loop);
    if (!isOnce)
      return op.emitOpError("cannot be compiled with the map ")
             << AffineMapAttr::get(map)
             << " for a result; its dimensions must be the parallel loops";
  }
  return success();
}

static LogicalResult checkBody(linalg::GenericOp op) {
  for (Operation &inner :
       llvm::make_early_inc_range(op.getBlock()->without_terminator())) {
    // Only the host knows extents.
    if (isa<tensor::DimOp>(inner) &&
        areValuesDefinedAbove(inner.getOperands(), op.getRegion()))
      inner.moveBefore(op);
    else if (!isa<linalg::IndexOp, PositionOp, affine::AffineApplyOp,
                  cf::AssertOp>(inner) &&
             failed(verifyInlinable(inner)))
      return failure();
  }
  return success();
}

static LogicalResult checkData(arith::ConstantOp op) {
  if (!isa<TensorType>(op.getType()) ||
      isa<DenseIntOrFPElementsAttr>(op.getValue()))
    return success();
  auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue());
  if (!resource || !resource.getRawHandle().getBlob())
    return op.emitOpError("has no dense data; was it elided on export?");
  int64_t bytes = std::ssize(resource.getData());
  int64_t needed = resource.size() * getByteWidth(resource.getElementType());
  if (bytes != needed)
    return op.emitOpError("has ")
           << bytes << " bytes of data, but its type takes " << needed;
  return success();
}

static LogicalResult checkOp(Operation *op) {
  for (Type type : op->getResultTypes()) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (isa<ShapedType>(type) &&
        (!tensor || !(isSupportedElement(tensor.getElementType()) ||
                      tensor.getElementType().isIndex())))
      return op->emitOpError("cannot be compiled with a result of ") << type;
    if (tensor && tensor.getRank() > ATTN_MAX_DIMS)
      return op->emitOpError("has a result of ")
             << tensor.getRank() << " dimensions, above the limit of "
             << ATTN_MAX_DIMS;
  }
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return success(succeeded(checkResults(generic)) &&
                   succeeded(checkBody(generic)));
  if (isa<tensor::ExtractOp>(op))
    return op->emitOpError(
        "reads an element for a shape, an offset or a branch, "
        "but only kernels can read tensors");
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return checkData(constant);
  if (isa<scf::IfOp>(op) &&
      llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>))
    return op->emitOpError("cannot be compiled with a tensor as its result; "
                           "use arith.select");
  bool isKnown =
      op->hasAttr(AttnDialect::kStages) ||
      isa_and_present<AttnDialect, arith::ArithDialect, math::MathDialect>(
          op->getDialect()) ||
      isa<func::ReturnOp, affine::AffineApplyOp, affine::AffineMinOp,
          affine::AffineMaxOp, scf::ForOp, scf::IfOp, scf::YieldOp,
          bufferization::AllocTensorOp, tensor::CastOp, tensor::CollapseShapeOp,
          tensor::DimOp, tensor::EmptyOp, tensor::ExpandShapeOp,
          tensor::ExtractSliceOp, tensor::InsertSliceOp>(op);
  return isKnown ? success() : op->emitOpError("cannot be compiled");
}

LogicalResult attn::checkComputable(func::FuncOp function) {
  return failure(function.getBody()
                     .walk<WalkOrder::PreOrder>([](Operation *op) {
                       if (failed(checkOp(op)))
                         return WalkResult::interrupt();
                       return isa<linalg::GenericOp, VariantOp>(op)
                                  ? WalkResult::skip()
                                  : WalkResult::advance();
                     })
                     .wasInterrupted());
}
