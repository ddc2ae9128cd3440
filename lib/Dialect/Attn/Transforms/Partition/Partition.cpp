//===- Partition.cpp - From whole tensors to one rank's program -----------===//

#include "attn/Dialect/Attn/Transforms/Passes.h"

#include "Assertions.h"
#include "BlockPartitioner.h"
#include "Dialect/Attn/Transforms/Shardings/Calls.h"
#include "Dialect/Attn/Transforms/Shardings/EightBitQueries.h"
#include "Dialect/Attn/Transforms/Shardings/MicroBatches.h"
#include "Dialect/Attn/Transforms/Stages/Stages.h"
#include "attn/Dialect/Attn/IR/Limits.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::attn {
#define GEN_PASS_DEF_PARTITIONPASS
#include "attn/Dialect/Attn/Transforms/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

static LogicalResult checkType(Location loc, Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getEncoding())
    return emitError(loc, "only ranked tensors without an encoding can be "
                          "partitioned, not ")
           << type;
  for (int64_t extent : tensor.getShape())
    if (extent > kMaxExtent)
      return emitError(loc, "the extent ")
             << extent << " is above the limit of " << kMaxExtent;
  return success();
}

/// Documents decide what is sent, so the host has to know them.
static LogicalResult checkDocuments(func::FuncOp function) {
  std::optional<unsigned> argument = findDocumentsArgument(function);
  WalkResult result = function.walk([&](AttentionOpInterface op) -> WalkResult {
    Value offsets = op.getClauses().get(Clause::Documents);
    while (offsets &&
           isa_and_present<ShardOp, tensor::CastOp>(offsets.getDefiningOp()))
      offsets = offsets.getDefiningOp()->getOperand(0);
    if (!offsets || (argument && offsets == function.getArgument(*argument)))
      return success();
    return op.emitOpError("takes as its documents the argument of @")
           << function.getName() << " that has '" << AttnDialect::kDocuments
           << "'; for ids that only the device has, use segments";
  });
  return failure(result.wasInterrupted());
}

static LogicalResult checkPartitionable(func::FuncOp function) {
  for (BlockArgument argument : function.getArguments())
    if (failed(checkType(argument.getLoc(), argument.getType())))
      return failure();
  if (function
          .walk([](Operation *op) {
            for (Type type : op->getResultTypes())
              if (isa<TensorType>(type) &&
                  failed(checkType(op->getLoc(), type)))
                return WalkResult::interrupt();
            return WalkResult::advance();
          })
          .wasInterrupted())
    return failure();
  for (Type type : function.getResultTypes())
    if (failed(checkType(function.getLoc(), type)))
      return failure();
  if (!function.getBody().hasOneBlock())
    return function.emitOpError("can only be partitioned with one block");
  return checkDocuments(function);
}

/// Adds the local arguments to `body`, then the dynamic extents.
static DenseMap<Value, Shard> addArguments(LocalBuilder &builder,
                                           const Mesh &mesh,
                                           func::FuncOp function, Block &body) {
  DenseMap<Value, Shard> shards;
  for (BlockArgument argument : function.getArguments()) {
    Shard &shard = shards[argument];
    shard.wholeType = cast<RankedTensorType>(argument.getType());
    shard.placements = getStoredPlacements(mesh, readSplits(argument));
    shard.value = body.insertArgument(
        argument.getArgNumber(),
        LocalBuilder::getLocalType(mesh, shard.wholeType, shard.placements),
        argument.getLoc());
    for (int64_t extent : shard.wholeType.getShape())
      shard.extents.push_back(
          ShapedType::isStatic(extent)
              ? builder.getConstant(extent)
              : body.addArgument(builder.getIndexType(), argument.getLoc()));
  }
  return shards;
}

static void checkAliasedExtents(LocalBuilder &builder, func::FuncOp function,
                                const DenseMap<Value, Shard> &arguments,
                                ArrayRef<Shard> results) {
  for (BlockArgument argument : function.getArguments())
    if (auto result = getAliasedResult(function, argument.getArgNumber()))
      for (auto [extent, own] : llvm::zip_equal(results[*result].extents,
                                                arguments.at(argument).extents))
        if (extent != own)
          CheckOp::create(builder,
                          "an extent of a result in an argument's buffer",
                          extent, own, own);
}

static void addReturn(LocalBuilder &builder, ArrayRef<Shard> results) {
  SmallVector<Value> tensors, extents;
  for (const Shard &shard : results) {
    tensors.push_back(shard.value);
    for (auto [dim, extent] : llvm::enumerate(shard.extents))
      if (shard.wholeType.isDynamicDim(dim))
        extents.push_back(extent);
  }
  llvm::append_range(tensors, extents);
  func::ReturnOp::create(builder, tensors);
}

/// Gives `function` the types of its new body, and records the old ones.
static void updateSignature(func::FuncOp function) {
  FunctionType whole = function.getFunctionType();
  Block &body = function.front();
  function.setType(whole.clone(body.getArgumentTypes(),
                               body.getTerminator()->getOperandTypes()));
  SignatureEditor signature(function);
  for (auto [index, type] : llvm::enumerate(whole.getInputs())) {
    signature.arguments[index].set(AttnDialect::kWholeType,
                                   TypeAttr::get(type));
    signature.arguments[index].erase(AttnDialect::kTypicalShape);
  }
  for (auto [index, type] : llvm::enumerate(whole.getResults()))
    signature.results[index].set(AttnDialect::kWholeType, TypeAttr::get(type));
  function->setAttr(AttnDialect::kPartitioned,
                    UnitAttr::get(function.getContext()));
}

static LogicalResult partition(const Mesh &mesh, func::FuncOp function,
                               Explanation *explanation) {
  if (failed(checkPartitionable(function)) || failed(unifyAliases(function)))
    return failure();

  // A result counts as unused even if dead ops use it.
  eraseDeadOps(function.front());
  assertResultsAreDefined(function);
  if (failed(insertHandOvers(mesh, function)))
    return failure();

  Region local;
  Block &body = local.emplaceBlock();
  LocalBuilder builder(mesh, function.getLoc(), &body);
  DenseMap<Value, Shard> arguments =
      addArguments(builder, mesh, function, body);
  BlockPartitioner partitioner(builder, mesh, function, arguments, explanation);
  if (failed(partitioner.visit(function.front())))
    return failure();
  FailureOr<SmallVector<Shard>> results =
      partitioner.partition(function.front().getTerminator());
  if (failed(results))
    return failure();
  checkAliasedExtents(builder, function, arguments, *results);
  addReturn(builder, *results);

  // Ops are offered positions and empty results that they may not use.
  eraseDeadOps(body);
  if (failed(checkMicroBatches(mesh, function, body)))
    return failure();
  function.getBody().takeBody(local);
  updateSignature(function);
  return success();
}

static LogicalResult partition(ModuleOp module, bool allFunctions,
                               Explanation *explanation) {
  if (failed(inlineCalls(module, allFunctions)))
    return failure();
  Mesh mesh = Mesh::of(module);
  if (explanation)
    explanation->mesh = mesh;
  SymbolTableCollection tables;
  SymbolUserMap users(tables, module);
  for (auto function : module.getOps<func::FuncOp>()) {
    bool isWanted = allFunctions && function.isPublic() &&
                    !function.isExternal() &&
                    !function->hasAttr(AttnDialect::kPartitioned);
    if (!isWanted && !needsPartitioning(function))
      continue;
    if (!users.useEmpty(function))
      return users.getUsers(function).front()->emitOpError("refers to @")
             << function.getName()
             << ", which is partitioned, and so can only be called directly "
                "from a function that is too";
    if (failed(partition(mesh, function, explanation)))
      return failure();
  }
  return success();
}

namespace {
struct PartitionPass : attn::impl::PartitionPassBase<PartitionPass> {
  using Base::Base;
  void runOnOperation() override {
    widenEightBitQueries(getOperation());
    if (failed(checkFunctionKinds(getOperation(), allFunctions)) ||
        getOperation()
            .walk([&](ModuleOp module) {
              // Nested modules have their own meshes, and are in no library.
              return WalkResult(
                  partition(module, allFunctions,
                            module == getOperation() ? explanation : nullptr));
            })
            .wasInterrupted())
      signalPassFailure();
  }

  Explanation *explanation = nullptr;
};
} // namespace

std::unique_ptr<Pass>
attn::createExplainingPartitionPass(Explanation &explanation) {
  auto pass = std::make_unique<PartitionPass>();
  pass->explanation = &explanation;
  return pass;
}
