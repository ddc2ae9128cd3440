//===- toy-opt.cpp - An op and a pipeline on top of attnc -----------------===//

#include "LowerRing.h"
#include "attn/Dialect/Attn/IR/Attn.h"
#include "attn/Dialect/Attn/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

#include "ToyDialect.h.inc"
#define GET_OP_CLASSES
#include "ToyOps.h.inc"

#include "ToyDialect.cpp.inc"
#define GET_OP_CLASSES
#include "ToyOps.cpp.inc"

using namespace mlir;

void toy::ToyDialect::initialize() { addOperations<DecayOp>(); }

namespace {
enum : unsigned { Batch, Head, Row, Column };
} // namespace

attn::ShardingRule toy::DecayOp::getShardingRule() {
  attn::ShardingRule rule;
  rule.factors = {{"batch size"}, {"heads"}, {"length"}, {"head size"}};
  rule.tensors = {{{Batch}, {Head}, {Row}, {Column}},
                  {{Head}},
                  {{Batch}, {Head}, {Row}, {Column}}};
  return rule;
}

FailureOr<SmallVector<Value>>
toy::DecayOp::buildLocal(OpBuilder &builder,
                         ArrayRef<attn::LocalTensor> operands,
                         ArrayRef<attn::LocalTensor> results) {
  auto buildBody = [&](OpBuilder &inner, Location loc, ValueRange elements) {
    ImplicitLocOpBuilder b(loc, inner);
    // Whatever the layout, this is the row's number in the whole tensor.
    Value row = attn::PositionOp::create(b, operands[0].positions[Row],
                                         linalg::IndexOp::create(b, Row));
    row = arith::IndexCastOp::create(b, b.getI64Type(), row);
    row = arith::SIToFPOp::create(b, b.getF32Type(), row);
    Value growth =
        math::ExpOp::create(b, arith::MulFOp::create(b, elements[1], row));
    linalg::YieldOp::create(
        b, arith::DivFOp::create(b, elements[0], growth).getResult());
  };
  AffineMap all = builder.getMultiDimIdentityMap(4);
  Value destination = results[0].value;
  return SmallVector<Value>(
      linalg::GenericOp::create(builder, getLoc(), destination.getType(),
                                {operands[0].value, operands[1].value},
                                destination, {all, all.getSubMap(Head), all},
                                SmallVector(4, utils::IteratorType::parallel),
                                buildBody)
          .getResults());
}

static void buildToyPipeline(OpPassManager &pm) {
  attn::ShardingPipelineOptions options;
  options.raise = true;
  attn::buildShardingPipelineWith(pm, options);
  pm.addPass(createCSEPass());
}

static void buildToyBackEnd(OpPassManager &pm) {
  pm.addPass(attn::createDecomposePass());
  pm.addPass(attn::createExpandIndexSetsPass());
  pm.addPass(toy::createLowerRingPass());
}

int main(int argc, char **argv) {
  DialectRegistry registry;
  registry.insert<toy::ToyDialect>();
  attn::registerShardingDialects(registry);
  attn::registerShardingPassesAndPipeline();
  PassPipelineRegistration<>("toy-pipeline", "Leaves one rank's program",
                             buildToyPipeline);
  PassPipelineRegistration<>(
      "toy-back-end", "Lowers its attention to linalg, and its ring to calls",
      buildToyBackEnd);
  return asMainReturnCode(MlirOptMain(argc, argv, "toy-opt\n", registry));
}
