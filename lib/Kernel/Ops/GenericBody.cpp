//===- GenericBody.cpp - The body of a linalg.generic in a kernel ---------===//

#include "GenericBody.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::attn;

DeviceArray attn::passElements(Launch &launch, Value buffer, int64_t access) {
  DeviceArray array = launch.passView(buffer, access);
  if (array.start.element.isIndex())
    array.start = array.start.as(launch.getHost().getI64Type());
  return array;
}

GenericBody::GenericBody(Launch &launch, linalg::GenericOp op)
    : launch(launch), builder(launch.getWorkgroup().getBuilder()), op(op),
      fold(Fold::of(op)) {
  getUsedValuesDefinedAbove(op.getRegion(), captured);
  for (Value value : captured)
    if (isa<MemRefType>(value.getType()))
      tables[value].array = passElements(launch, value, ATTN_RT_READ);
}

void GenericBody::passScalars() {
  ImplicitLocOpBuilder &host = launch.getHost();
  for (Value value : captured) {
    Type type = value.getType(), inKernel = Inliner::convertType(type);
    if (auto buffer = dyn_cast<MemRefType>(type)) {
      for (int64_t dim : llvm::seq(buffer.getRank()))
        tables[value].extents.push_back(launch.passExtent(value, dim));
    } else if (auto constant = value.getDefiningOp<arith::ConstantOp>()) {
      values[value] =
          Inliner(launch.getWorkgroup(), {}).inlineOp(constant, {}).front();
    } else {
      Type bits = builder.getIntegerType(inKernel.getIntOrFloatBitWidth());
      Expr word =
          Expr(host, value).to(inKernel).bitcast(bits).to(host.getIndexType());
      values[value] = launch.passScalar(word).to(bits).bitcast(inKernel);
    }
  }
}

void GenericBody::failIf(Expr isViolated, std::optional<Expr> isInside,
                         Location loc, const Twine &message) {
  launch.failIf(isInside ? isViolated & *isInside : isViolated, loc, message);
}

SmallVector<Expr> GenericBody::compute(ArrayRef<Expr> arguments,
                                       std::optional<Expr> isInside,
                                       function_ref<Expr(unsigned)> getIndex) {
  for (auto [argument, value] :
       llvm::zip_equal(op.getBlock()->getArguments(), arguments))
    values[argument] = value;
  auto get = [&](ValueRange operands) {
    return llvm::map_to_vector(operands,
                               [&](Value value) { return values.at(value); });
  };
  for (Operation &inner : op.getBlock()->without_terminator()) {
    SmallVector<Expr> results;
    if (auto index = dyn_cast<linalg::IndexOp>(inner))
      results = {getIndex(index.getDim())};
    else if (auto read = dyn_cast<memref::LoadOp>(inner))
      results = {tables.at(read.getMemRef())
                     .read(get(read.getIndices()))
                     .to(Inliner::convertType(read.getType()))};
    else if (auto assertion = dyn_cast<cf::AssertOp>(inner))
      failIf(values.at(assertion.getArg()) ^ 1, isInside, inner.getLoc(),
             "assertion failed: " + assertion.getMsg());
    else if (fold && &inner == fold->combiner)
      results = {combine(arguments.back(), values.at(fold->term->get()))};
    else
      results = Inliner(launch.getWorkgroup(), {})
                    .inlineOp(&inner, get(inner.getOperands()));
    for (auto [result, value] : llvm::zip_equal(inner.getResults(), results))
      values[result] = value;
  }
  return get(op.getBlock()->getTerminator()->getOperands());
}

Expr GenericBody::getNeutral(int64_t lanes) const {
  Expr neutral(builder,
               arith::ConstantOp::create(
                   builder, *arith::getNeutralElement(fold->combiner)));
  neutral = neutral.to(Inliner::convertType(neutral.getType()));
  return lanes == 1 ? neutral : broadcast(neutral, lanes);
}

Expr GenericBody::combine(Expr a, Expr b) const {
  Value left = broadcastLike(a, b), right = broadcastLike(b, a);
  return {builder, builder
                       .create(builder.getLoc(),
                               fold->combiner->getName().getIdentifier(),
                               {left, right}, left.getType())
                       ->getResult(0)};
}

Expr GenericBody::combineLanes(Expr parts) const {
  auto vector = dyn_cast<VectorType>(parts.getType());
  if (!vector)
    return parts;
  auto lanes =
      llvm::map_to_vector(llvm::seq(vector.getNumElements()),
                          [&](int64_t lane) { return parts.getLane(lane); });
  for (size_t half = lanes.size() / 2; half != 0; half /= 2)
    for (size_t lane : llvm::seq(half))
      lanes[lane] = combine(lanes[lane], lanes[lane + half]);
  return lanes.front();
}
