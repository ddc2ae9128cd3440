//===- BindBuffers.cpp - Tensors from the caller's buffers ----------------===//

#include "attn/Conversion/Passes.h"

#include "InPlace.h"
#include "attn/Conversion/ToBuffers/Signature.h"
#include "attn/Dialect/Attn/IR/IndexSet.h"
#include "attn/Dialect/Attn/Transforms/Passes.h"
#include "attn/Dialect/Runtime/Runtime.h"
#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::attn {
#define GEN_PASS_DEF_BINDBUFFERSPASS
#include "attn/Conversion/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

static MemRefType getBufferType(ArrayRef<int64_t> shape, Type element,
                                int64_t offset = 0) {
  MLIRContext *context = element.getContext();
  SmallVector<int64_t> strides(shape.size(), ShapedType::kDynamic);
  return MemRefType::get(shape, element,
                         StridedLayoutAttr::get(context, offset, strides),
                         rt::getDeviceMemorySpace(context));
}

namespace {
/// A caller's buffer. It holds all micro-batches, and nothing on a rank of
/// another stage.
struct Binding {
  const Signature::Tensor *tensor;
  RankedTensorType localType;
  SmallVector<Value> extents = {};
  Value buffer = nullptr;
};

class Binder {
public:
  Binder(const Mesh &mesh, func::FuncOp function, const Signature &signature);

  LogicalResult run();

private:
  void takeExtents(Binding &binding, ValueRange &dynamicExtents);
  void bind(Binding &binding);
  /// Moves the builder to where the extents of the results are known.
  LogicalResult passExtents(ValueRange extents);
  /// Moves all that follows the builder into a loop, and the builder too.
  void loopOverMicroBatches();
  /// What the body reads or writes of a buffer.
  Value getLocalBuffer(const Binding &binding);
  /// Results are stored into tensors and not into their buffers, so that
  /// bufferization sees these writes and keeps what they would destroy.
  Value getLocalTensor(const Binding &binding, bool isWritable);
  void storeResults(Operation *exit, ArrayRef<Value> destinations);

  const Mesh &mesh;
  const Signature &signature;
  Block &body;
  ImplicitLocOpBuilder builder;
  Expr rank;
  std::optional<Expr> microBatch;
  bool hasMicroBatches = false;
  /// Arguments, then results.
  SmallVector<Binding, 0> bindings;
};
} // namespace

Binder::Binder(const Mesh &mesh, func::FuncOp function,
               const Signature &signature)
    : mesh(mesh), signature(signature), body(function.front()),
      builder(ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &body)),
      rank(builder, RankOp::create(builder)) {
  auto add = [&](ArrayRef<Signature::Tensor> tensors, TypeRange types) {
    for (auto [tensor, type] : llvm::zip(tensors, types)) {
      bindings.push_back({&tensor, cast<RankedTensorType>(type)});
      for (SplitAttr split : tensor.splits)
        hasMicroBatches |= mesh.hasMicroAxis(split.getAxes());
    }
  };
  add(signature.arguments, function.getArgumentTypes());
  add(signature.results, function.getResultTypes());
}

void Binder::takeExtents(Binding &binding, ValueRange &dynamicExtents) {
  for (int64_t size : binding.tensor->wholeType.getShape()) {
    if (ShapedType::isStatic(size)) {
      binding.extents.push_back(rank.like(size));
    } else {
      binding.extents.push_back(dynamicExtents.front());
      dynamicExtents = dynamicExtents.drop_front();
    }
  }
}

void Binder::bind(Binding &binding) {
  StageAttr stage = binding.tensor->stage;
  SmallVector<int64_t> shape(binding.localType.getShape());
  SmallVector<Value> part;
  for (auto [dim, split, whole] :
       llvm::enumerate(binding.tensor->splits, binding.extents)) {
    Expr extent(builder, whole);
    bool showsStage = stage && dim == 0;
    auto ifOnStage = [&](Expr number) {
      if (!showsStage)
        return number;
      return select(
          equal(mesh.getPartIndex(rank, stage.getAxis()), stage.getIndex()),
          number, rank.like(0));
    };
    if (showsStage || mesh.hasMicroAxis(split.getAxes()))
      shape[dim] = ShapedType::kDynamic;
    if (split.isBalanced()) {
      part.push_back(PartOp::create(builder, mesh.getSymbol(), split,
                                    ifOnStage(extent), rank));
      continue;
    }
    auto held = split.isSplit()
                    ? IndexSet<Expr>::getHeld(mesh, split, extent, rank)
                    : IndexSet<Expr>::getRange(extent);
    part.push_back(RunOp::create(builder, held.start, held.block, held.stride,
                                 ifOnStage(held.count)));
  }
  binding.buffer = rt::BindOp::create(
      builder, getBufferType(shape, binding.localType.getElementType()),
      &binding - bindings.begin(), binding.extents, part);
}

LogicalResult Binder::passExtents(ValueRange extents) {
  BackwardSliceOptions options;
  options.inclusive = options.omitBlockArguments = true;
  SetVector<Operation *> needed;
  for (Value extent : extents)
    if (extent.getDefiningOp() &&
        failed(getBackwardSlice(extent, &needed, options)))
      return failure();
  const auto *onTensor = llvm::find_if(needed, [](Operation *op) {
    return op->getNumRegions() != 0 ||
           llvm::any_of(op->getOperandTypes(), llvm::IsaPred<TensorType>);
  });
  if (onTensor != needed.end() && hasMicroBatches)
    return emitError((*onTensor)->getLoc(),
                     "the shape of a result must be known before the first "
                     "micro-batch, but it depends on this");
  for (Operation *op : needed) {
    if (op->isBeforeInBlock(&*builder.getInsertionPoint()))
      continue;
    if (onTensor != needed.end() || op == &*builder.getInsertionPoint())
      builder.setInsertionPointAfter(op);
    else
      op->moveBefore(&*builder.getInsertionPoint());
  }
  return success();
}

void Binder::loopOverMicroBatches() {
  Block::iterator first = builder.getInsertionPoint();
  auto loop = scf::ForOp::create(
      builder, rank.like(0), rank.like(mesh.countMicroBatches()), rank.like(1));
  loop.getBody()->getOperations().splice(loop.getBody()->begin(),
                                         body.getOperations(), first,
                                         Block::iterator(body.getTerminator()));
  builder.setInsertionPointToStart(loop.getBody());
  microBatch.emplace(builder, loop.getInductionVar());
}

Value Binder::getLocalBuffer(const Binding &binding) {
  RankedTensorType type = binding.localType;
  Value buffer = binding.buffer;
  int64_t offset = 0;
  for (auto [dim, split] : llvm::enumerate(binding.tensor->splits)) {
    ArrayRef<StringAttr> axes = split.getAxes();
    if (!mesh.hasMicroAxis(axes))
      continue;
    Expr extent(builder, binding.extents[dim]);
    auto piece =
        IndexSet<Expr>::getPart(split, mesh.countParts(axes), extent,
                                mesh.getPartIndex(rank, axes) + *microBatch);
    SmallVector<OpFoldResult> offsets(type.getRank(), builder.getIndexAttr(0)),
        strides(type.getRank(), builder.getIndexAttr(1)),
        sizes = memref::getMixedSizes(builder, builder.getLoc(), buffer);
    offsets[dim] = Value(
        piece.start - IndexSet<Expr>::getHeld(mesh, split, extent, rank).start);
    sizes[dim] = Value(piece.count);
    buffer =
        memref::SubViewOp::create(builder, buffer, offsets, sizes, strides);
    offset = ShapedType::kDynamic;
  }
  return builder.createOrFold<memref::CastOp>(
      getBufferType(type.getShape(), type.getElementType(), offset), buffer);
}

Value Binder::getLocalTensor(const Binding &binding, bool isWritable) {
  return bufferization::ToTensorOp::create(builder, binding.localType,
                                           getLocalBuffer(binding),
                                           /*restrict=*/true, isWritable);
}

void Binder::storeResults(Operation *exit, ArrayRef<Value> destinations) {
  builder.setInsertionPoint(
      microBatch && exit == body.getTerminator()
          ? Value(*microBatch).getParentBlock()->getTerminator()
          : exit);
  SmallVector<Value> updates, originals;
  for (auto [value, destination, result] :
       llvm::zip(exit->getOperands(), destinations, signature.results)) {
    // Such as the result of another stage.
    if (value.getDefiningOp<tensor::EmptyOp>())
      continue;
    if (result.sharedArgument) {
      updates.push_back(value);
      originals.push_back(destination);
    } else {
      bufferization::MaterializeInDestinationOp::create(builder, value,
                                                        destination);
    }
  }
  overwrite(builder, updates, originals);
  exit->setOperands({});
}

static void dropResults(scf::IndexSwitchOp choice) {
  OpBuilder builder(choice);
  auto plain = scf::IndexSwitchOp::create(builder, choice.getLoc(), TypeRange(),
                                          choice.getArg(), choice.getCases(),
                                          choice.getNumCases());
  for (auto [to, from] :
       llvm::zip_equal(plain->getRegions(), choice->getRegions()))
    to.takeBody(from);
  choice.erase();
}

/// Gives each use of a tensor that nothing may write a tensor of its own.
/// Bufferization compares all uses of one, and every layer may read an
/// argument.
static void separateUses(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  OpBuilder builder(op);
  while (tensor.hasNUsesOrMore(2))
    tensor.use_begin()->set(builder.clone(*op)->getResult(0));
}

LogicalResult Binder::run() {
  Operation *exit = body.getTerminator();
  auto choice =
      cast_if_present<scf::IndexSwitchOp>(findStageSwitch(body.getParentOp()));
  size_t argumentCount = signature.arguments.size();
  auto arguments = MutableArrayRef(bindings).take_front(argumentCount),
       results = MutableArrayRef(bindings).drop_front(argumentCount);

  ValueRange extents = body.getArguments().drop_front(argumentCount);
  for (Binding &argument : arguments) {
    takeExtents(argument, extents);
    bind(argument);
  }
  // The body works in the result's buffer. The copy is none if both are one.
  for (Binding &result : results) {
    if (std::optional<int64_t> shared = result.tensor->sharedArgument) {
      result.extents = arguments[*shared].extents;
      bind(result);
      memref::CopyOp::create(builder, arguments[*shared].buffer, result.buffer);
      arguments[*shared].buffer = result.buffer;
    }
  }
  Operation *lastBound = builder.getInsertionPoint()->getPrevNode();

  // Results are bound as early as their extents allow, so that the ops that
  // produce them can write there.
  extents = exit->getOperands().drop_front(results.size());
  if (failed(passExtents(extents)))
    return failure();
  for (Binding &result : results) {
    if (result.buffer) {
      extents =
          extents.drop_front(result.tensor->wholeType.getNumDynamicDims());
      continue;
    }
    takeExtents(result, extents);
    bind(result);
  }
  if (hasMicroBatches)
    loopOverMicroBatches();
  SmallVector<Value> destinations;
  for (const Binding &result : results)
    destinations.push_back(result.tensor->sharedArgument
                               ? nullptr
                               : getLocalTensor(result, /*isWritable=*/true));

  if (!hasMicroBatches)
    builder.setInsertionPointAfter(lastBound);
  for (auto [index, argument] : llvm::enumerate(arguments)) {
    std::optional<unsigned> result =
        getAliasedResult(body.getParentOp(), index);
    Value tensor = getLocalTensor(argument, result.has_value());
    body.getArgument(index).replaceAllUsesWith(tensor);
    if (result)
      destinations[*result] = tensor;
    else
      separateUses(tensor);
  }
  Value number = microBatch.value_or(rank.like(0));
  body.walk([&](MicroBatchOp op) {
    op.replaceAllUsesWith(number);
    op.erase();
  });

  if (!choice) {
    storeResults(exit, destinations);
    return success();
  }
  for (Region &stage : choice->getRegions())
    storeResults(stage.front().getTerminator(), destinations);
  exit->setOperands({});
  dropResults(choice);
  return success();
}

static LogicalResult bindBuffers(const Mesh &mesh, func::FuncOp function) {
  FailureOr<Signature> signature = Signature::read(function);
  if (failed(signature) || failed(Binder(mesh, function, *signature).run()))
    return failure();
  Block &body = function.front();
  body.eraseArguments(0, signature->arguments.size());
  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
  function->removeAttr(AttnDialect::kPartitioned);
  function.setFunctionType(
      FunctionType::get(function.getContext(), body.getArgumentTypes(), {}));
  return success();
}

namespace {
struct BindBuffersPass : attn::impl::BindBuffersPassBase<BindBuffersPass> {
  void runOnOperation() override {
    Mesh mesh = Mesh::of(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(bindBuffers(mesh, function)))
        return signalPassFailure();
  }
};
} // namespace
