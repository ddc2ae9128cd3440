//===- InPlace.cpp - Giving tensors new values where they are -------------===//

#include "InPlace.h"

#include "attn/Dialect/Attn/IR/Attn.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::attn;

/// The tensor of which `tensor` is an update, by ops that `mayPass` and loops.
static Value findOriginal(Value tensor,
                          function_ref<bool(Operation *)> mayPass) {
  while (auto result = dyn_cast<OpResult>(tensor)) {
    Operation *op = result.getOwner();
    if (auto loop = dyn_cast<scf::ForOp>(op))
      tensor = loop.getTiedLoopInit(result)->get();
    else if (auto update = dyn_cast<DestinationStyleOpInterface>(op);
             update && mayPass(op))
      tensor = update.getTiedOpOperand(result)->get();
    else
      break;
  }
  return tensor;
}

SmallVector<Value> attn::overwrite(ImplicitLocOpBuilder &builder,
                                   ValueRange values, ValueRange destinations) {
  // Any other value may be a view of a destination, so all such are copied
  // aside before the first is overwritten.
  SmallVector<Value> results(values);
  for (auto [value, destination] : llvm::zip_equal(results, destinations)) {
    Value original = findOriginal(value, [](Operation *) { return true; });
    if (original != destination && !original.getDefiningOp<tensor::EmptyOp>())
      value = bufferization::AllocTensorOp::create(
          builder, cast<RankedTensorType>(value.getType()), ValueRange(),
          value);
  }
  for (auto [value, destination] : llvm::zip_equal(results, destinations))
    value = bufferization::MaterializeInDestinationOp::create(builder, value,
                                                              destination)
                .getResult();
  return results;
}

/// The steps of a ring, which never need what they overwrite.
static bool isAlwaysInPlace(Operation *op) {
  return isa_and_present<AttnDialect>(op->getDialect()) &&
         !isa<LocalUpdateCacheOp>(op);
}

void attn::yieldInPlace(scf::ForOp loop) {
  Operation *yield = loop.getBody()->getTerminator();
  SmallVector<OpOperand *> uses;
  SmallVector<Value> values, destinations;
  for (auto [next, carried] :
       llvm::zip_equal(yield->getOpOperands(), loop.getRegionIterArgs())) {
    if (!isa<TensorType>(carried.getType()) ||
        findOriginal(next.get(), isAlwaysInPlace) == carried)
      continue;
    uses.push_back(&next);
    values.push_back(next.get());
    destinations.push_back(carried);
  }
  ImplicitLocOpBuilder builder(loop.getLoc(), yield);
  for (auto [use, value] :
       llvm::zip_equal(uses, overwrite(builder, values, destinations)))
    use->set(value);
}
