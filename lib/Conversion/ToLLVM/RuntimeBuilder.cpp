//===- RuntimeBuilder.cpp - Calls and structures of attn/abi.h ------------===//

#include "RuntimeBuilder.h"

#include "attn/Dialect/Attn/IR/Positions.h"
#include "attn/Dialect/Runtime/Runtime.h"
#include "attn/abi.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::attn;

RuntimeBuilder::RuntimeBuilder(ModuleOp module)
    : ImplicitLocOpBuilder(module.getLoc(), module.getContext()),
      module(module), symbols(module), converter(module.getContext()) {}

void RuntimeBuilder::startOp(Operation *op) {
  setLoc(op->getLoc());
  setInsertionPoint(op);
  for (auto [kind, address] : std::exchange(takenSlots, {}))
    freeSlots[kind].push_back(address);
}

Value RuntimeBuilder::getWord(int64_t value) {
  return LLVM::ConstantOp::create(*this, getI64Type(), value);
}

Value RuntimeBuilder::getNull() {
  return LLVM::ZeroOp::create(*this, getPointerType());
}

Value RuntimeBuilder::getString(StringRef text) {
  LLVM::GlobalOp &global = strings[text];
  if (!global) {
    OpBuilder detached(context);
    global = LLVM::GlobalOp::create(
        detached, getLoc(),
        LLVM::LLVMArrayType::get(getI8Type(), text.size() + 1),
        /*isConstant=*/true, LLVM::Linkage::Private,
        "text." + std::to_string(strings.size()),
        getStringAttr(text.str() + '\0'), /*alignment=*/16);
    symbols.insert(global);
  }
  return LLVM::AddressOfOp::create(*this, global);
}

Value RuntimeBuilder::getExternal(StringRef symbol) {
  auto global = symbols.lookup<LLVM::GlobalOp>(symbol);
  if (!global) {
    OpBuilder detached(context);
    global = LLVM::GlobalOp::create(
        detached, getLoc(), getI8Type(),
        /*isConstant=*/true, LLVM::Linkage::External, symbol, Attribute());
    symbols.insert(global);
  }
  return LLVM::AddressOfOp::create(*this, global);
}

Value RuntimeBuilder::getLocationString() {
  auto source = getLoc()->findInstanceOf<FileLineColLoc>();
  if (!source)
    return getString("unknown location");
  return getString(llvm::formatv("{0}:{1}:{2}", source.getFilename().getValue(),
                                 source.getLine(), source.getColumn())
                       .str());
}

Value RuntimeBuilder::getConstantWords(
    StringRef name, function_ref<SmallVector<Value>()> build) {
  auto global = symbols.lookup<LLVM::GlobalOp>(name);
  if (!global) {
    InsertionGuard guard(*this);
    Region initializer;
    createBlock(&initializer);
    SmallVector<Value> words = build();
    auto type = LLVM::LLVMStructType::getLiteral(
        context, llvm::to_vector(ValueRange(words).getTypes()));
    Value structure = LLVM::PoisonOp::create(*this, type);
    for (auto [index, word] : llvm::enumerate(words))
      structure = LLVM::InsertValueOp::create(*this, structure, word, index);
    LLVM::ReturnOp::create(*this, structure);

    clearInsertionPoint();
    global = LLVM::GlobalOp::create(*this, type, /*isConstant=*/true,
                                    LLVM::Linkage::Private, name, Attribute());
    global.getInitializerRegion().takeBody(initializer);
    symbols.insert(global);
  }
  return LLVM::AddressOfOp::create(*this, global);
}

Value RuntimeBuilder::toLLVM(Value value) {
  Type type = converter.convertType(value.getType());
  if (type == value.getType())
    return value;
  return UnrealizedConversionCastOp::create(*this, type, value).getResult(0);
}

Value RuntimeBuilder::call(StringRef name, ArrayRef<Value> words, Type result) {
  auto arguments =
      llvm::map_to_vector(words, [&](Value word) { return toLLVM(word); });
  auto callee = symbols.lookup<LLVM::LLVMFuncOp>(name);
  if (!callee) {
    if (!result)
      result = getType<LLVM::LLVMVoidType>();
    OpBuilder detached(context);
    callee = LLVM::LLVMFuncOp::create(
        detached, getLoc(), name,
        LLVM::LLVMFunctionType::get(
            result, llvm::to_vector(ValueRange(arguments).getTypes())));
    symbols.insert(callee);
  }
  return LLVM::CallOp::create(*this, callee, arguments).getResult();
}

Value RuntimeBuilder::reserveWords(int64_t count) {
  auto function =
      getInsertionBlock()->getParent()->getParentOfType<func::FuncOp>();
  SlotKind kind{function, count};
  SmallVector<Value> &free = freeSlots[kind];
  if (free.empty()) {
    // At the top of the function, so that a loop does not grow the stack.
    InsertionGuard guard(*this);
    setInsertionPointToStart(&function.front());
    free.push_back(LLVM::AllocaOp::create(*this, getPointerType(), getI64Type(),
                                          getWord(count)));
  }
  return takenSlots.emplace_back(kind, free.pop_back_val()).second;
}

static Value getWordAddress(RuntimeBuilder &builder, Value base,
                            int64_t index) {
  return LLVM::GEPOp::create(builder, builder.getPointerType(),
                             builder.getI64Type(), base,
                             LLVM::GEPArg(static_cast<int32_t>(index)));
}

/// Takes an address and those of `words` that are no constants, and stores all.
/// A model's layers share these functions, which keeps its code short.
LLVM::LLVMFuncOp RuntimeBuilder::getSpillFunction(ArrayRef<Value> words) {
  std::string name = "spill";
  SmallVector<Type> types{getPointerType()};
  for (Value word : words) {
    if (std::optional<int64_t> number = getConstantIntValue(word)) {
      name += "." + std::to_string(*number);
      continue;
    }
    types.push_back(converter.convertType(word.getType()));
    name += types.back() == getPointerType() ? ".p" : ".i";
  }
  if (auto known = symbols.lookup<LLVM::LLVMFuncOp>(name))
    return known;

  InsertionGuard guard(*this);
  clearInsertionPoint();
  auto function = LLVM::LLVMFuncOp::create(
      *this, name,
      LLVM::LLVMFunctionType::get(getType<LLVM::LLVMVoidType>(), types),
      LLVM::Linkage::Private);
  symbols.insert(function);
  setInsertionPointToStart(function.addEntryBlock(*this));
  unsigned parameter = 0;
  for (auto [index, word] : llvm::enumerate(words)) {
    std::optional<int64_t> number = getConstantIntValue(word);
    Value stored =
        number ? getWord(*number) : function.getArgument(++parameter);
    LLVM::StoreOp::create(
        *this, stored, getWordAddress(*this, function.getArgument(0), index));
  }
  LLVM::ReturnOp::create(*this, ValueRange());
  return function;
}

Value RuntimeBuilder::spill(ArrayRef<Value> words) {
  SmallVector<Value> arguments{reserveWords(words.size())};
  for (Value word : words)
    if (!getConstantIntValue(word))
      arguments.push_back(toLLVM(word));
  LLVM::CallOp::create(*this, getSpillFunction(words), arguments);
  return arguments.front();
}

Value RuntimeBuilder::loadWord(Value address, int64_t index, Type type) {
  return LLVM::LoadOp::create(*this, type,
                              getWordAddress(*this, address, index));
}

Value RuntimeBuilder::spillSets(ValueRange sets) {
  SmallVector<Value> words;
  for (Value set : sets)
    for (IndexSet<Expr> run : getPositions(*this, set).getRuns())
      words.append({run.start, run.block, run.stride, run.count});
  return spill(words);
}

Value RuntimeBuilder::spillRunCounts(ValueRange sets) {
  if (llvm::all_of(sets, [](Value set) { return set.getDefiningOp<RunOp>(); }))
    return getNull();
  return spill(llvm::map_to_vector(sets, [&](Value set) {
    return getWord(getPositions(*this, set).getRuns().size());
  }));
}

Value RuntimeBuilder::getData(Value buffer) {
  return MemRefDescriptor(toLLVM(buffer))
      .bufferPtr(*this, getLoc(), converter,
                 cast<MemRefType>(buffer.getType()));
}

Value RuntimeBuilder::spillView(Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  MemRefDescriptor descriptor(toLLVM(buffer));
  SmallVector<Value> sizes(ATTN_MAX_DIMS, getWord(0)), strides = sizes;
  for (int64_t dim : llvm::seq(type.getRank())) {
    sizes[dim] = type.isDynamicDim(dim) ? descriptor.size(*this, getLoc(), dim)
                                        : getWord(type.getDimSize(dim));
    strides[dim] = descriptor.stride(*this, getLoc(), dim);
  }
  SmallVector<Value> words{getData(buffer),
                           getWord(getByteWidth(type.getElementType())),
                           getWord(type.getRank())};
  words.append(sizes);
  words.append(strides);
  return spill(words);
}

Value RuntimeBuilder::reserveViews(int64_t count) {
  return reserveWords(count * sizeof(attn_rt_view) / sizeof(int64_t));
}

Value RuntimeBuilder::loadView(Value views, int64_t index, MemRefType type) {
  auto load = [&](size_t offset, Type word) {
    return loadWord(
        views, (index * sizeof(attn_rt_view) + offset) / sizeof(int64_t), word);
  };
  auto loadDims = [&](size_t offset) {
    return llvm::map_to_vector(llvm::seq(type.getRank()), [&](int64_t dim) {
      return load(offset + dim * sizeof(int64_t), getI64Type());
    });
  };
  Value data = load(offsetof(attn_rt_view, data), getPointerType());
  SmallVector<Value> sizes = loadDims(offsetof(attn_rt_view, sizes));
  return createBuffer(type, data, sizes,
                      loadDims(offsetof(attn_rt_view, strides)));
}

Value RuntimeBuilder::createBuffer(MemRefType type, Value data,
                                   ArrayRef<Value> sizes,
                                   ArrayRef<Value> strides) {
  SmallVector<Value> fields{data, data, getWord(0)};
  for (Value word : llvm::concat<const Value>(sizes, strides))
    fields.push_back(toLLVM(word));
  Value descriptor =
      MemRefDescriptor::pack(*this, getLoc(), converter, type, fields);
  return UnrealizedConversionCastOp::create(*this, type, descriptor)
      .getResult(0);
}

Value RuntimeBuilder::createDenseBuffer(MemRefType type, Value data,
                                        ArrayRef<Value> sizes) {
  SmallVector<Value> strides(sizes.size());
  Expr count = Expr::constant(*this, getIndexType(), 1);
  for (size_t dim : llvm::reverse(llvm::seq(sizes.size()))) {
    strides[dim] = count;
    count = count * Expr(*this, sizes[dim]);
  }
  return createBuffer(type, data, sizes, strides);
}

Value RuntimeBuilder::permute(Value buffer, ArrayRef<int64_t> order,
                              MemRefType type) {
  MemRefDescriptor source(toLLVM(buffer)), view = source;
  for (auto [to, from] : llvm::enumerate(order)) {
    view.setSize(*this, getLoc(), to, source.size(*this, getLoc(), from));
    view.setStride(*this, getLoc(), to, source.stride(*this, getLoc(), from));
  }
  return UnrealizedConversionCastOp::create(*this, type, Value(view))
      .getResult(0);
}
