//===- LowerHost.cpp - A rank's program as calls of the runtime -----------===//

#include "attn/Conversion/Passes.h"

#include "RuntimeBuilder.h"
#include "attn/Conversion/ToBuffers/Constants.h"
#include "attn/Conversion/ToBuffers/Signature.h"
#include "attn/Dialect/Attn/IR/IndexSet.h"
#include "attn/Dialect/Runtime/Runtime.h"
#include "attn/Kernel/Target.h"
#include "attn/abi.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Iterators.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/xxhash.h"

namespace mlir::attn {
#define GEN_PASS_DEF_LOWERHOSTPASS
#include "attn/Conversion/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

static_assert(int(ExchangeKind::SendRecv) == ATTN_RT_SEND_RECV &&
              int(ExchangeKind::AllGather) == ATTN_RT_ALL_GATHER &&
              int(ExchangeKind::AllToAll) == ATTN_RT_ALL_TO_ALL &&
              int(ExchangeKind::ReduceScatter) == ATTN_RT_REDUCE_SCATTER &&
              int(ExchangeKind::AllReduce) == ATTN_RT_ALL_REDUCE);

namespace {
/// Lowers the ops of one function. Each `lower` returns what replaces the op's
/// result, if it has one.
class BodyLowering {
public:
  BodyLowering(RuntimeBuilder &builder, func::FuncOp function);

  void run();

private:
  Value lower(RankOp) { return rank; }
  Value lower(CheckOp op);
  Value lower(rt::BindOp op);
  Value lower(memref::AllocOp op);
  Value lower(memref::DeallocOp op);
  Value lower(memref::CopyOp op);
  Value lower(rt::ConcurrencyOp op);
  Value lower(rt::ConstantOp op);
  Value lower(rt::PermuteOp op) {
    return builder.permute(op.getSource(), op.getOrder(),
                           cast<MemRefType>(op.getType()));
  }
  Value lower(rt::MatmulOp op);
  Value lower(rt::LaunchOp op);
  Value lower(rt::StartExchangeOp op);
  Value lower(rt::NoExchangeOp) { return builder.getNull(); }
  Value lower(rt::AdvanceOp op) {
    return builder.call("attn_rt_exchange_advance", op->getOperand(0));
  }
  Value lower(rt::AwaitOp op);
  Value lower(StartOp op);
  /// These replace their results themselves.
  Value lower(BalancedPartOp op);
  Value lower(DocumentSpanOp op);
  Value lower(rt::AlarmOp op);
  Value lower(WaitOp op);
  /// Calls a function that fills a word for each result of `op`.
  Value ask(Operation *op, StringRef function, SmallVector<Value> words);
  Value getImage(gpu::BinaryOp binary);

  RuntimeBuilder &builder;
  func::FuncOp function;
  Value call, rank;
};
} // namespace

/// Gives `function` the signature of an `attn_rt_body`.
BodyLowering::BodyLowering(RuntimeBuilder &builder, func::FuncOp function)
    : builder(builder), function(function) {
  Block &body = function.front();
  Location loc = function.getLoc();
  builder.setLoc(loc);
  builder.setInsertionPointToStart(&body);
  size_t extentCount = body.getNumArguments();
  call = body.addArgument(builder.getPointerType(), loc);
  rank = body.addArgument(builder.getIndexType(), loc);
  Value extents = body.addArgument(builder.getPointerType(), loc);
  for (size_t index : llvm::seq(extentCount))
    body.getArgument(index).replaceAllUsesWith(builder.toIndex(
        builder.loadWord(extents, index, builder.getI64Type())));
  body.eraseArguments(0, extentCount);
  function.setFunctionType(
      builder.getFunctionType(body.getArgumentTypes(), {}));
}

void BodyLowering::run() {
  // A transfer is a handle, which loops and branches may pass on.
  function.walk([&](Operation *op) {
    for (Value value : llvm::concat<Value>(ValueRange(op->getOperands()),
                                           ValueRange(op->getResults())))
      if (isa<TransferType>(value.getType()))
        value.setType(builder.getPointerType());
  });
  function.walk([&](Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case<RankOp, CheckOp, rt::AlarmOp, rt::BindOp, memref::AllocOp,
              memref::DeallocOp, memref::CopyOp, rt::ConcurrencyOp,
              rt::ConstantOp, rt::PermuteOp, rt::MatmulOp, rt::LaunchOp,
              rt::StartExchangeOp, rt::NoExchangeOp, rt::AdvanceOp, rt::AwaitOp,
              BalancedPartOp, DocumentSpanOp, StartOp, WaitOp>([&](auto typed) {
          builder.startOp(op);
          if (Value replacement = lower(typed))
            op->getResult(0).replaceAllUsesWith(replacement);
          op->erase();
        });
  });
  function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isa<RunOp, IntervalsOp, SubsetOp>(op))
      op->erase();
  });
}

Value BodyLowering::lower(CheckOp op) {
  return builder.call("attn_rt_check",
                      {call, builder.getLocationString(),
                       builder.getString(op.getSubject()), op.getValue(),
                       op.getLow(), op.getHigh()});
}

Value BodyLowering::ask(Operation *op, StringRef function,
                        SmallVector<Value> words) {
  Value answer = words.emplace_back(builder.reserveWords(op->getNumResults()));
  builder.call(function, words);
  for (OpResult result : op->getResults())
    result.replaceAllUsesWith(builder.toIndex(builder.loadWord(
        answer, result.getResultNumber(), builder.getI64Type())));
  return nullptr;
}

Value BodyLowering::lower(rt::AlarmOp op) {
  return ask(
      op, "attn_rt_get_alarm",
      {call, builder.getLocationString(), builder.getString(op.getMessage())});
}

Value BodyLowering::lower(BalancedPartOp op) {
  return ask(
      op, "attn_rt_get_balanced_part",
      {call, op.getExtent(), builder.getWord(op.getParts()), op.getIndex()});
}

Value BodyLowering::lower(DocumentSpanOp op) {
  return ask(op, "attn_rt_get_document_span",
             {call, op.getPosition(), op.getFirstEntry(), op.getEndEntry(),
              op.getLength()});
}

Value BodyLowering::lower(rt::BindOp op) {
  Value view = builder.reserveViews(1);
  builder.call("attn_rt_bind", {call, builder.getWord(op.getTensor()),
                                builder.spill(llvm::to_vector(op.getExtents())),
                                builder.spillSets(op.getPart()),
                                builder.spillRunCounts(op.getPart()), view});
  return builder.loadView(view, 0, op.getType());
}

Value BodyLowering::lower(memref::AllocOp op) {
  SmallVector<Value> sizes =
      getValueOrCreateConstantIndexOp(builder, op.getLoc(), op.getMixedSizes());
  Expr bytes = Expr::constant(builder, builder.getIndexType(),
                              getByteWidth(op.getType().getElementType()));
  for (Value size : sizes)
    bytes = bytes * Expr(builder, size);
  return builder.createDenseBuffer(
      op.getType(),
      builder.call("attn_rt_allocate", {call, bytes}, builder.getPointerType()),
      sizes);
}

Value BodyLowering::lower(rt::ConstantOp op) {
  ConstantData constant(op.getValue());
  Value data = builder.call("attn_rt_get_constant",
                            {call, builder.getWord(constant.getHash()),
                             builder.getExternal(constant.getSymbol()),
                             builder.getWord(constant.getBytes().size())},
                            builder.getPointerType());
  return builder.createDenseBuffer(
      op.getType(), data,
      llvm::map_to_vector(op.getType().getShape(), [&](int64_t size) -> Value {
        return arith::ConstantIndexOp::create(builder, size);
      }));
}

Value BodyLowering::lower(rt::MatmulOp op) {
  auto words = llvm::map_to_vector(op->getOperands(), [&](Value buffer) {
    return builder.spillView(buffer);
  });
  for (Value buffer : {op.getLeft(), op.getDestination()})
    words.push_back(
        builder.getWord(*getElementCode(getElementTypeOrSelf(buffer))));
  words.append({builder.getWord(op.getBatchDims()),
                builder.getWord(op.getRowDims()),
                builder.getWord(op.getAccumulate())});
  return builder.call("attn_rt_multiply", {call, builder.getLocationString(),
                                           builder.spill(words)});
}

Value BodyLowering::lower(memref::DeallocOp op) {
  return builder.call("attn_rt_free", {call, builder.getData(op.getMemref())});
}

Value BodyLowering::lower(memref::CopyOp op) {
  return builder.call("attn_rt_copy", {call, builder.spillView(op.getSource()),
                                       builder.spillView(op.getTarget())});
}

Value BodyLowering::lower(rt::ConcurrencyOp) {
  return builder.toIndex(
      builder.call("attn_rt_get_concurrency", call, builder.getI64Type()));
}

Value BodyLowering::getImage(gpu::BinaryOp binary) {
  auto objects = llvm::map_to_vector(binary.getObjects(), [](Attribute object) {
    return cast<gpu::ObjectAttr>(object).getObject().getValue();
  });
  auto chip = cast<NVVM::NVVMTargetAttr>(
      cast<gpu::ObjectAttr>(binary.getObjects()[0]).getTarget());
  Target target = llvm::cantFail(Target::parse(chip.getChip()));
  return builder.getConstantWords(("image." + binary.getName()).str(), [&] {
    return SmallVector<Value>{builder.getWord(llvm::xxh3_64bits(objects[0])),
                              builder.getString(objects[0]),
                              objects.size() > 1 ? builder.getString(objects[1])
                                                 : builder.getNull(),
                              builder.getWord(target.overlapsLaunches())};
  });
}

Value BodyLowering::lower(rt::LaunchOp op) {
  StringAttr root = op.getKernel().getRootReference();
  auto binary = SymbolTable::lookupNearestSymbolFrom<gpu::BinaryOp>(op, root);
  ArrayRef<int64_t> maps = op.getTensorMaps().value_or(ArrayRef<int64_t>());
  Value mapWords =
      maps.empty() ? builder.getNull()
                   : builder.spill(llvm::map_to_vector(maps, [&](int64_t word) {
                       return builder.getWord(word);
                     }));
  Value kernel = builder.spill(
      {builder.getString(op.getKernel().getLeafReference()),
       binary ? builder.getNull()
              : LLVM::AddressOfOp::create(builder, builder.getPointerType(),
                                          root.getValue()),
       binary ? getImage(binary) : builder.getNull(),
       builder.getWord(op.getThreads()), builder.getWord(op.getScratchBytes()),
       builder.getWord(op.getTensorMaps().has_value()),
       builder.getWord(maps.size() / rt::kTensorMapWords), mapWords});

  SmallVector<Value> operands;
  for (auto [buffer, access, alignment] :
       llvm::zip_equal(op.getBuffers(), op.getAccess(), op.getRowAlignment()))
    operands.append({builder.spillView(buffer), builder.getWord(access),
                     builder.getWord(alignment)});
  return builder.call("attn_rt_launch",
                      {call, builder.getLocationString(), kernel,
                       op.getBlocks(), builder.getWord(op.getBuffers().size()),
                       builder.spill(operands),
                       builder.getWord(op.getScalars().size()),
                       builder.spill(llvm::to_vector(op.getScalars()))});
}

Value BodyLowering::lower(rt::StartExchangeOp op) {
  SmallVector<Value> words{call, builder.getLocationString(),
                           builder.getWord(llvm::to_underlying(op.getKind()))};
  for (Value buffer : {op.getSource(), op.getDestination()}) {
    words.push_back(builder.spillView(buffer));
    if (op.getSum())
      words.push_back(
          builder.getWord(*getElementCode(getElementTypeOrSelf(buffer))));
  }
  Value exchange = builder.call(op.getSum() ? "attn_rt_exchange_create_sum"
                                            : "attn_rt_exchange_create",
                                words, builder.getPointerType());

  Mesh mesh = Mesh::of(op);
  auto axes = llvm::to_vector(op.getAxes().getAsRange<StringAttr>());
  Expr self(builder, rank);
  auto members = scf::ForOp::create(
      builder, self.like(0), self.like(mesh.countParts(axes)), self.like(1));
  builder.setInsertionPointToStart(members.getBody());
  Value member =
      mesh.getGroupMember(self, axes, Expr(builder, members.getInductionVar()));
  IRMapping mapping;
  Block &boxes = op.getBoxes().front();
  mapping.map(boxes.getArgument(0), member);
  for (Operation &inner : boxes.without_terminator())
    builder.clone(inner, mapping);
  auto sets = llvm::map_to_vector(boxes.back().getOperands(), [&](Value set) {
    return mapping.lookupOrDefault(set);
  });
  builder.call("attn_rt_exchange_add_member",
               {exchange, member,
                builder.spillSets(ArrayRef(sets).take_front(sets.size() / 2)),
                builder.spillSets(ArrayRef(sets).drop_front(sets.size() / 2)),
                builder.spillRunCounts(sets)});

  builder.setInsertionPointAfter(members);
  builder.call("attn_rt_exchange_start",
               {exchange, op.getFlags() ? op.getFlags() : builder.getWord(0)});
  return exchange;
}

Value BodyLowering::lower(rt::AwaitOp op) {
  return builder.call("attn_rt_exchange_wait",
                      {call, builder.getWord(op->getNumOperands()),
                       builder.spill(llvm::to_vector(op->getOperands()))});
}

Value BodyLowering::lower(StartOp op) {
  auto views = llvm::map_to_vector(
      op.getSources(), [&](Value source) { return builder.spillView(source); });
  return builder.call("attn_rt_transfer_start",
                      {call, builder.getLocationString(),
                       builder.getWord(views.size()), builder.spill(views),
                       op.getTo(), op.getFrom(), builder.getWord(op.getDim()),
                       op.getCount()},
                      builder.getPointerType());
}

Value BodyLowering::lower(WaitOp op) {
  Value views = builder.reserveViews(op->getNumResults());
  builder.call(
      "attn_rt_transfer_wait",
      {call, op->getOperand(0), builder.getWord(op->getNumResults()), views});
  for (OpResult result : op->getResults())
    result.replaceAllUsesWith(builder.loadView(
        views, result.getResultNumber(), cast<MemRefType>(result.getType())));
  return nullptr;
}

static LogicalResult checkLowerable(Operation *op) {
  if (isa<memref::LoadOp, memref::StoreOp>(op) &&
      llvm::any_of(op->getOperandTypes(), rt::isDeviceBuffer))
    return op->emitOpError("accesses device memory from the host");
  if (isa<StartOp, WaitOp>(op) &&
      (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<TensorType>) ||
       llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>)))
    return op->emitOpError("must be bufferized before the host is lowered");
  if (isa_and_present<AttnDialect>(op->getDialect()) &&
      !isa<MeshOp, RankOp, RunOp, IntervalsOp, SubsetOp, BalancedPartOp,
           DocumentSpanOp, CheckOp, YieldOp, StartOp, WaitOp>(op))
    return op->emitOpError("must be lowered before the host is");
  if (auto function = dyn_cast<func::FuncOp>(op);
      function &&
      (function.isExternal() || function.getNumResults() != 0 ||
       !llvm::all_of(function.getArgumentTypes(), llvm::IsaPred<IndexType>)))
    return op->emitOpError("must come from -attn-bind-buffers");
  return checkSetsAreRuns(op);
}

/// Takes the structures that stand for memrefs apart again. LLVM's fast
/// instruction selection cannot handle them.
static void dissolveDescriptors(ModuleOp module) {
  IRRewriter rewriter(module.getContext());
  module.walk([&](LLVM::ExtractValueOp op) {
    SmallVector<Value> field;
    rewriter.setInsertionPoint(op);
    if (succeeded(rewriter.tryFold(op, field)) && !field.empty())
      rewriter.replaceOp(op, field);
  });
  module.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->getNumResults() != 0 && isOpTriviallyDead(op))
      op->erase();
  });
}

namespace {
struct LowerHostPass : attn::impl::LowerHostPassBase<LowerHostPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (module
            .walk([](Operation *op) { return WalkResult(checkLowerable(op)); })
            .wasInterrupted())
      return signalPassFailure();

    auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
    for (func::FuncOp function : functions)
      function.setName((kBodyPrefix + function.getName()).str());
    RuntimeBuilder builder(module);
    for (func::FuncOp function : functions)
      BodyLowering(builder, function).run();

    for (Operation &op : llvm::make_early_inc_range(*module.getBody()))
      if (isa<MeshOp, gpu::BinaryOp>(op))
        op.erase();
    if (failed(convertToLLVM(module)))
      return signalPassFailure();
    dissolveDescriptors(module);
  }
};
} // namespace
