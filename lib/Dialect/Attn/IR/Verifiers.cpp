//===- Verifiers.cpp - Checks that several verifiers share ----------------===//

#include "Verifiers.h"

#include "attn/Dialect/Attn/IR/Limits.h"
#include "attn/Dialect/Attn/IR/Mesh.h"

using namespace mlir;
using namespace mlir::attn;

LogicalResult attn::verifyPositiveUpTo(EmitErrorFn emitError,
                                       const Twine &subject, int64_t value,
                                       int64_t limit) {
  if (value < 1)
    return emitError() << subject << " must be positive, but is " << value;
  if (value > limit)
    return emitError() << subject << " is " << value << ", above the limit of "
                       << limit;
  return success();
}

LogicalResult attn::verifyDistinctAxes(EmitErrorFn emitError,
                                       ArrayRef<StringAttr> axes) {
  llvm::SmallDenseSet<StringAttr> seen;
  for (StringAttr axis : axes)
    if (!seen.insert(axis).second)
      return emitError() << "axis '" << axis.getValue() << "' is named twice";
  return success();
}

LogicalResult attn::verifyMeshAxes(EmitErrorFn emitError, Operation *user,
                                   FlatSymbolRefAttr symbol,
                                   ArrayRef<StringAttr> axes) {
  Mesh mesh = Mesh::of(user);
  if (symbol && symbol != mesh.getSymbol())
    return emitError() << "the module declares no mesh " << symbol;
  for (StringAttr axis : axes) {
    if (mesh.findAxis(axis))
      continue;
    InFlightDiagnostic error = emitError();
    error << "the mesh has no axis '" << axis.getValue() << "'; its axes are [";
    llvm::interleaveComma(mesh.getAxes(), error, [&](const Mesh::Axis &known) {
      error << known.name.getValue();
    });
    return error << "]";
  }
  return success();
}

LogicalResult attn::verifySplit(EmitErrorFn emitError, Operation *user,
                                FlatSymbolRefAttr mesh, SplitAttr split) {
  if (failed(verifyMeshAxes(emitError, user, mesh, split.getAxes())))
    return failure();
  if (split.getLayout() != Layout::Weighted)
    return success();
  size_t parts = Mesh::of(user).countParts(split.getAxes());
  if (split.getWeights().size() != parts)
    return emitError() << "expected " << parts
                       << " weights, one for each part, but got "
                       << split.getWeights().size();
  return success();
}

LogicalResult attn::verifyStage(EmitErrorFn emitError, Operation *user,
                                StageAttr stage) {
  if (!stage)
    return success();
  if (failed(verifyMeshAxes(emitError, user, nullptr, stage.getAxis())))
    return failure();
  Mesh mesh = Mesh::of(user);
  StringRef axis = stage.getAxis();
  if (!llvm::is_contained(llvm::make_pointer_range(mesh.getAxes()),
                          mesh.findAxis(stage.getAxis())))
    return emitError() << "a micro-batch cannot be a stage";
  int64_t size = mesh.countParts(stage.getAxis());
  if (stage.getIndex() < 0 || stage.getIndex() >= size)
    return emitError() << "there is no stage " << stage.getIndex()
                       << " among the " << size << " of axis '" << axis << "'";
  return success();
}

LogicalResult attn::verifySharding(EmitErrorFn emitError, Operation *user,
                                   Attribute attribute, Type type) {
  auto sharding = dyn_cast<ShardingAttr>(attribute);
  if (!sharding)
    return emitError() << "expected an #attn.sharding, but got " << attribute;
  // A partitioned function keeps its annotations when it is bufferized.
  auto tensor = dyn_cast<ShapedType>(type);
  if (!isa<RankedTensorType>(type) &&
      !(isa<MemRefType>(type) && user->hasAttr(AttnDialect::kPartitioned)))
    return emitError() << "only ranked tensors can be sharded, not " << type;
  if (static_cast<int64_t>(sharding.getSplits().size()) != tensor.getRank())
    return emitError() << "the sharding has " << sharding.getSplits().size()
                       << " dimensions, but " << type << " has "
                       << tensor.getRank();
  if (failed(verifyMeshAxes(emitError, user, sharding.getMesh(), {})) ||
      failed(verifyStage(emitError, user, sharding.getStage())))
    return failure();
  return success(llvm::all_of(sharding.getSplits(), [&](SplitAttr split) {
    return succeeded(verifySplit(emitError, user, sharding.getMesh(), split));
  }));
}
