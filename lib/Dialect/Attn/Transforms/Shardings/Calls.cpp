//===- Calls.cpp - Calls on whole tensors ---------------------------------===//

#include "Calls.h"

#include "StoredShardings.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::attn;

constexpr size_t kMaxCallDepth = 256;
constexpr int64_t kMaxInlinedOps = 1 << 20;

namespace {
class CallInliner {
public:
  explicit CallInliner(ModuleOp module) : symbols(module) {}

  bool reachesPartitioning(func::FuncOp function);
  LogicalResult inlineInto(Operation *op);

  SetVector<func::FuncOp> inlined;

private:
  LogicalResult inlineCall(func::CallOp call);

  SymbolTable symbols;
  SetVector<func::FuncOp> stack;
  int64_t opCount = 0;
};
} // namespace

bool CallInliner::reachesPartitioning(func::FuncOp function) {
  SetVector<func::FuncOp> reached;
  reached.insert(function);
  for (size_t index = 0; index < reached.size(); ++index) {
    if (needsPartitioning(reached[index]))
      return true;
    reached[index]->walk([&](func::CallOp call) {
      if (auto callee = symbols.lookup<func::FuncOp>(call.getCallee()))
        reached.insert(callee);
    });
  }
  return false;
}

LogicalResult CallInliner::inlineInto(Operation *op) {
  SmallVector<func::CallOp> calls;
  op->walk([&](func::CallOp call) { calls.push_back(call); });
  return success(llvm::all_of(
      calls, [&](func::CallOp call) { return succeeded(inlineCall(call)); }));
}

LogicalResult CallInliner::inlineCall(func::CallOp call) {
  auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
  if (!callee || !callee.getBody().hasOneBlock() ||
      callee->hasAttr(AttnDialect::kPartitioned))
    return success();
  if (callee->isAncestor(call) || !stack.insert(callee))
    return call.emitOpError("is recursive, and cannot be partitioned");
  callee.walk([&](Operation *) { ++opCount; });
  if (stack.size() > kMaxCallDepth || opCount > kMaxInlinedOps)
    return call.emitOpError("takes inlining beyond its limit of ")
           << kMaxInlinedOps << " ops or of " << kMaxCallDepth << " levels";
  inlined.insert(callee);

  ImplicitLocOpBuilder builder(call.getLoc(), call);
  auto pin = [&](Value value, Attribute sharding) -> Value {
    return sharding
               ? ShardOp::create(builder, value, cast<ShardingAttr>(sharding))
               : value;
  };
  IRMapping mapping;
  for (auto [index, operand] : llvm::enumerate(call.getOperands()))
    mapping.map(callee.getArgument(index),
                pin(operand, callee.getArgAttr(index, AttnDialect::kSharding)));
  auto copies = llvm::map_to_vector(
      callee.front().without_terminator(),
      [&](Operation &op) { return builder.clone(op, mapping); });
  for (auto [index, value] :
       llvm::enumerate(callee.front().getTerminator()->getOperands()))
    call.getResult(index).replaceAllUsesWith(
        pin(mapping.lookup(value),
            callee.getResultAttr(index, AttnDialect::kSharding)));
  call.erase();
  for (Operation *copy : copies)
    if (failed(inlineInto(copy)))
      return failure();
  stack.pop_back();
  return success();
}

LogicalResult attn::inlineCalls(ModuleOp module, bool inAll) {
  CallInliner inliner(module);
  for (auto function : module.getOps<func::FuncOp>())
    if (!function->hasAttr(AttnDialect::kPartitioned) &&
        ((inAll && function.isPublic()) ||
         inliner.reachesPartitioning(function)) &&
        failed(inliner.inlineInto(function)))
      return failure();
  // A callee may be the last user of an earlier one.
  auto eraseIfDead = [&](func::FuncOp callee) {
    if (!callee.isPrivate() || !callee.symbolKnownUseEmpty(module))
      return false;
    callee.erase();
    return true;
  };
  while (inliner.inlined.remove_if(eraseIfDead))
    ;
  return success();
}
