//===- InPlace.cpp - Giving tensors new values where they are -------------===//

#include "InPlace.h"

#include "attn/Dialect/Attn/IR/Attn.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::attn;

static bool isNeededAfter(OpOperand &use) {
  Operation *op = use.getOwner();
  return llvm::any_of(use.get().getUses(), [&](OpOperand &other) {
    Operation *user = op->getBlock()->findAncestorOpInBlock(*other.getOwner());
    return &other != &use && !isa<tensor::DimOp>(other.getOwner()) && user &&
           !user->isBeforeInBlock(op);
  });
}

/// The tensor of which `tensor` is an update, by ops that `mayPass` and by
/// loops that are its last users.
static Value findOriginal(Value tensor,
                          function_ref<bool(Operation *)> mayPass) {
  while (auto result = dyn_cast<OpResult>(tensor)) {
    Operation *op = result.getOwner();
    if (auto loop = dyn_cast<scf::ForOp>(op);
        loop && !isNeededAfter(*loop.getTiedLoopInit(result)))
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
  // aside before the first is overwritten. A new tensor can be computed in
  // the place of only one.
  SmallVector<Value> results(values);
  DenseSet<Value> placed;
  for (auto [value, destination] : llvm::zip_equal(results, destinations)) {
    Value original = findOriginal(value, [](Operation *) { return true; });
    if (!placed.insert(value).second ||
        (original != destination && !original.getDefiningOp<tensor::EmptyOp>()))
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

static bool isComputedIn(Value tensor, Value destination) {
  while (tensor != destination) {
    auto result = dyn_cast<OpResult>(tensor);
    Operation *op = tensor.getDefiningOp();
    if (auto loop = dyn_cast_if_present<scf::ForOp>(op))
      tensor = loop.getTiedLoopInit(result)->get();
    else if (auto update = dyn_cast_if_present<DestinationStyleOpInterface>(op))
      tensor = update.getTiedOpOperand(result)->get();
    else if (auto cast = dyn_cast_if_present<tensor::CastOp>(op))
      tensor = cast.getSource();
    else
      return false;
  }
  return true;
}

void attn::postponeStoresInPlace(Operation *root) {
  SmallVector<Operation *> stores;
  root->walk([&](bufferization::MaterializeInDestinationOp store) {
    if (isComputedIn(store.getSource(), store.getDest()))
      stores.push_back(store);
  });
  for (Operation *store : stores)
    store->moveBefore(store->getBlock()->getTerminator());
}

/// What partitioning emits, such as the steps of a ring, never needs what it
/// overwrites.
static bool isAlwaysInPlace(Operation *op) {
  // A step has added to a view of the destination.
  if (auto slice = dyn_cast<tensor::InsertSliceOp>(op))
    return slice.getSource().getDefiningOp<LocalSdpaTermsOp>() != nullptr;
  return isa_and_present<AttnDialect>(op->getDialect()) &&
         !isa<LocalUpdateCacheOp, LocalUpdatePagesOp, LocalScatterOp>(op);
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
