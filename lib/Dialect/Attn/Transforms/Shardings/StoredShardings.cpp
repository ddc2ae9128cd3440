//===- StoredShardings.cpp - Where shardings are kept in the IR -----------===//

#include "StoredShardings.h"

#include "attn/Analysis/Scalar/Structured.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::attn;

SignatureEditor::SignatureEditor(func::FuncOp function) : function(function) {
  for (unsigned index : llvm::seq(function.getNumArguments()))
    arguments.emplace_back(function.getArgAttrDict(index));
  for (unsigned index : llvm::seq(function.getNumResults()))
    results.emplace_back(function.getResultAttrDict(index));
}

SignatureEditor::~SignatureEditor() {
  auto getDictionary = [&](const NamedAttrList &attributes) {
    return attributes.getDictionary(function.getContext());
  };
  function.setAllArgAttrs(llvm::map_to_vector(arguments, getDictionary));
  function.setAllResultAttrs(llvm::map_to_vector(results, getDictionary));
}

static Splits getSplitsOrOpen(Attribute sharding, Type type) {
  if (auto written = dyn_cast_if_present<ShardingAttr>(sharding))
    return Splits(written.getSplits());
  auto tensor = dyn_cast<RankedTensorType>(type);
  return Splits(tensor ? tensor.getRank() : 0,
                SplitAttr::getOpen(type.getContext()));
}

static Attribute findSharding(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    Operation *owner = argument.getOwner()->getParentOp();
    if (auto loop = dyn_cast<scf::ForOp>(owner);
        loop && argument != loop.getInductionVar())
      return findSharding(loop.getTiedLoopResult(argument));
    auto function = dyn_cast<func::FuncOp>(owner);
    if (!function || !argument.getOwner()->isEntryBlock())
      return nullptr;
    return function.getArgAttr(argument.getArgNumber(), AttnDialect::kSharding);
  }
  auto result = cast<OpResult>(value);
  if (auto pin = dyn_cast<ShardOp>(result.getOwner()))
    return pin.getSharding();
  auto shardings =
      result.getOwner()->getAttrOfType<ArrayAttr>(AttnDialect::kShardings);
  return shardings ? shardings[result.getResultNumber()] : nullptr;
}

Splits attn::readSplits(Value value) {
  return getSplitsOrOpen(findSharding(value), value.getType());
}

Splits attn::readResultSplits(func::FuncOp function, unsigned index) {
  return getSplitsOrOpen(function.getResultAttr(index, AttnDialect::kSharding),
                         function.getResultTypes()[index]);
}

Splits attn::getDestinationSplits(OpOperand &use) {
  Operation *op = use.getOwner();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return readSplits(loop.getTiedLoopResult(&use));
  if (auto function = dyn_cast<func::FuncOp>(op->getParentOp()))
    return readResultSplits(function, use.getOperandNumber());
  return readSplits(op->getParentOp()->getResult(use.getOperandNumber()));
}

static StageAttr getStageOrNull(Attribute sharding) {
  auto written = dyn_cast_if_present<ShardingAttr>(sharding);
  return written ? written.getStage() : nullptr;
}

StageAttr attn::readStage(Value value) {
  return getStageOrNull(findSharding(value));
}

StageAttr attn::readStage(Operation *op) {
  if (!isa<scf::ForOp>(op))
    for (Value result : op->getResults())
      if (StageAttr stage = readStage(result))
        return stage;
  return nullptr;
}

StageAttr attn::readResultStage(func::FuncOp function, unsigned index) {
  return getStageOrNull(function.getResultAttr(index, AttnDialect::kSharding));
}

void attn::writeStage(const Mesh &mesh, Value value, StageAttr stage) {
  auto getSharding = [&](Value each) -> Attribute {
    if (!isa<RankedTensorType>(each.getType()))
      return UnitAttr::get(each.getContext());
    return ShardingAttr::get(each.getContext(), mesh.getSymbol(),
                             readSplits(each),
                             each == value ? stage : readStage(each));
  };
  Operation *op = value.getDefiningOp();
  writeShardings(op, llvm::map_to_vector(op->getResults(), getSharding));
}

void attn::forEachSharding(func::FuncOp function,
                           function_ref<void(ShardingAttr, Location)> visit) {
  auto offer = [&](Attribute sharding, Location loc) {
    if (auto written = dyn_cast_if_present<ShardingAttr>(sharding))
      visit(written, loc);
  };
  for (Value argument : function.getArguments())
    offer(findSharding(argument), argument.getLoc());
  for (unsigned index : llvm::seq(function.getNumResults()))
    offer(function.getResultAttr(index, AttnDialect::kSharding),
          function.getLoc());
  function.walk([&](Operation *op) {
    for (Value result : op->getResults())
      offer(findSharding(result), op->getLoc());
  });
}

/// Null if they contradict each other.
static ShardingAttr unify(ShardingAttr lhs, ShardingAttr rhs) {
  if (!lhs || !rhs)
    return lhs ? lhs : rhs;
  Splits splits;
  for (auto [one, other] : llvm::zip_equal(lhs.getSplits(), rhs.getSplits())) {
    SplitAttr split = one.isOpen() ? other : one;
    if ((split != other && !other.isOpen()) || usesAxisOf(splits, split))
      return nullptr;
    splits.push_back(split);
  }
  if (lhs.getStage() != rhs.getStage())
    return nullptr;
  return ShardingAttr::get(lhs.getContext(), lhs.getMesh(), splits,
                           lhs.getStage());
}

LogicalResult attn::unifyAliases(func::FuncOp function) {
  SignatureEditor signature(function);
  for (BlockArgument argument : function.getArguments()) {
    unsigned index = argument.getArgNumber();
    std::optional<unsigned> result = getAliasedResult(function, index);
    if (!result)
      continue;
    auto own = function.getArgAttrOfType<ShardingAttr>(index,
                                                       AttnDialect::kSharding),
         other = function.getResultAttrOfType<ShardingAttr>(
             *result, AttnDialect::kSharding);
    if (!own && !other)
      continue;
    ShardingAttr both = unify(own, other);
    if (!both)
      return emitError(argument.getLoc(), "argument ")
             << index << " shares its buffer with result " << *result
             << ", but " << own << " differs from " << other;
    signature.arguments[index].set(AttnDialect::kSharding, both);
    signature.results[*result].set(AttnDialect::kSharding, both);
  }
  return success();
}

void attn::writeShardings(Operation *op, ArrayRef<Attribute> shardings) {
  if (auto pin = dyn_cast<ShardOp>(op))
    pin.setShardingAttr(cast<ShardingAttr>(shardings.front()));
  else
    op->setAttr(AttnDialect::kShardings,
                ArrayAttr::get(op->getContext(), shardings));
}

SmallVector<Value> attn::getTensorResults(Operation *op) {
  return llvm::filter_to_vector(ValueRange(op->getResults()), [](Value result) {
    return isa<TensorType>(result.getType());
  });
}

SmallVector<Value> attn::getTensors(Operation *op) {
  SmallVector<Value> tensors = getTensorOperands(op);
  llvm::append_range(tensors, getTensorResults(op));
  return tensors;
}

bool attn::usesAxisOf(ArrayRef<SplitAttr> splits, SplitAttr split) {
  return llvm::any_of(
      splits, [&](SplitAttr other) { return other.sharesAxisWith(split); });
}

static bool isAnnotated(ArrayAttr signatureAttributes) {
  return signatureAttributes &&
         llvm::any_of(signatureAttributes.getAsRange<DictionaryAttr>(),
                      [](DictionaryAttr attributes) {
                        return attributes.contains(AttnDialect::kSharding);
                      });
}

bool attn::needsPartitioning(FunctionOpInterface function) {
  if (function.isExternal() || function->hasAttr(AttnDialect::kPartitioned))
    return false;
  if (isAnnotated(function.getArgAttrsAttr()) ||
      isAnnotated(function.getResAttrsAttr()))
    return true;
  if (isa<func::FuncOp>(*function) &&
      isa<func::ReturnOp>(function.front().front()))
    return llvm::all_of(function.getArgumentTypes(), llvm::IsaPred<TensorType>);
  return function
      .walk([](Operation *op) {
        return isa<ShardableOpInterface>(op) ||
                       op->hasAttr(AttnDialect::kShardings)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

LogicalResult attn::checkFunctionKinds(Operation *root, bool allPublic) {
  WalkResult result =
      root->walk([&](FunctionOpInterface function) -> WalkResult {
        bool isUsual = isa<func::FuncOp>(*function) &&
                       isa<ModuleOp>(function->getParentOp());
        bool isWanted =
            allPublic && function.isPublic() && !function.isExternal();
        if (isUsual || !(isWanted || needsPartitioning(function)))
          return success();
        return function.emitOpError(
            "cannot be partitioned; only a func.func directly in a module can");
      });
  return failure(result.wasInterrupted());
}
