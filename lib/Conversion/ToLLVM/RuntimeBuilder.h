//===- RuntimeBuilder.h - Calls and structures of attn/abi.h --------------===//

#ifndef ATTN_LIB_CONVERSION_TOLLVM_RUNTIMEBUILDER_H
#define ATTN_LIB_CONVERSION_TOLLVM_RUNTIMEBUILDER_H

#include "attn/Conversion/ToLLVM/CodeGen.h"
#include "attn/Support/Expr.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/SymbolTable.h"

namespace mlir::attn {

/// Builds LLVM-dialect ops amid code that is not converted yet. A *word* is an
/// index, an i64 or a pointer.
class RuntimeBuilder : public ImplicitLocOpBuilder {
public:
  explicit RuntimeBuilder(ModuleOp module);

  /// Builds in front of `op` from now on, and takes back all reserved room.
  void startOp(Operation *op);

  LLVM::LLVMPointerType getPointerType() {
    return LLVM::LLVMPointerType::get(context);
  }
  Value getWord(int64_t value);
  Value getNull();
  /// The address of a constant copy of `text`, with a final zero.
  Value getString(StringRef text);
  /// The address of data that the linker adds.
  Value getExternal(StringRef symbol);
  /// `file:line:column` of the current location, as a string.
  Value getLocationString();

  /// The address of a constant structure, which is built once for each `name`.
  Value getConstantWords(StringRef name,
                         function_ref<SmallVector<Value>()> build);

  /// Calls a function of the runtime on words. It returns `result` or nothing.
  Value call(StringRef name, ArrayRef<Value> words, Type result = nullptr);

  /// The address of room on the stack, until the current op is done.
  Value reserveWords(int64_t count);
  /// The same, filled: a structure or an array.
  Value spill(ArrayRef<Value> words);
  Value loadWord(Value address, int64_t index, Type type);

  /// An array of `attn_index_set`, and one of how many of those each set is.
  Value spillSets(ValueRange sets);
  Value spillRunCounts(ValueRange sets);
  /// An `attn_rt_view`.
  Value spillView(Value buffer);
  /// Room for the runtime to fill, and a buffer from one of those views.
  Value reserveViews(int64_t count);
  Value loadView(Value views, int64_t index, MemRefType type);
  Value getData(Value buffer);
  Value createBuffer(MemRefType type, Value data, ArrayRef<Value> sizes,
                     ArrayRef<Value> strides);
  Value createDenseBuffer(MemRefType type, Value data, ArrayRef<Value> sizes);
  /// See `attn_rt.permute`.
  Value permute(Value buffer, ArrayRef<int64_t> order, MemRefType type);

  Value toIndex(Value word) { return Expr(*this, word).to(getIndexType()); }

private:
  Value toLLVM(Value value);
  LLVM::LLVMFuncOp getSpillFunction(ArrayRef<Value> words);

  ModuleOp module;
  SymbolTable symbols;
  HostTypeConverter converter;
  llvm::StringMap<LLVM::GlobalOp> strings;
  /// Room on the stack, by its function and its number of words.
  using SlotKind = std::pair<Operation *, int64_t>;
  DenseMap<SlotKind, SmallVector<Value>> freeSlots;
  SmallVector<std::pair<SlotKind, Value>> takenSlots;
};

} // namespace mlir::attn

#endif // ATTN_LIB_CONVERSION_TOLLVM_RUNTIMEBUILDER_H
