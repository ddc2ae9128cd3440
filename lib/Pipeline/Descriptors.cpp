//===- Descriptors.cpp - The attn_program and the entry points ------------===//

#include "Interface.h"

#include "attn/abi.h"
#include "llvm/IR/IRBuilder.h"

using namespace mlir;
using namespace mlir::attn;

using llvm::Constant;
using llvm::GlobalValue;
using llvm::GlobalVariable;

namespace {
/// Writes the structures of attn/abi.h, and arrays of them, as lists of words.
class DescriptorWriter {
public:
  using Words = SmallVector<Constant *>;

  explicit DescriptorWriter(llvm::Module &module)
      : module(module), builder(module.getContext()) {}

  Constant *getWord(int64_t value) { return builder.getInt64(value); }

  Constant *getString(StringRef text) {
    return builder.CreateGlobalString(text, "", /*AddressSpace=*/0, &module);
  }

  GlobalVariable *getAddress(ArrayRef<Constant *> words) {
    Constant *value = llvm::ConstantStruct::getAnon(module.getContext(), words);
    return new GlobalVariable(module, value->getType(), /*isConstant=*/true,
                              GlobalValue::PrivateLinkage, value);
  }

  Constant *getTensors(const Signature &signature);
  Constant *getSharedArguments(const Signature &signature);
  Constant *getBuilds(const LibraryInterface::Function &function,
                      ArrayRef<LibraryInterface::TargetBuild> builds);
  void defineEntryPoint(StringRef symbol, Constant *descriptor);

private:
  llvm::Module &module;
  llvm::IRBuilder<> builder;
};
} // namespace

Constant *DescriptorWriter::getTensors(const Signature &signature) {
  Words tensors;
  for (const Signature::Tensor &tensor : llvm::concat<const Signature::Tensor>(
           signature.arguments, signature.results)) {
    Words shape;
    for (int64_t extent : tensor.wholeType.getShape())
      shape.push_back(
          getWord(ShapedType::isDynamic(extent) ? ATTN_DYNAMIC : extent));
    tensors.append({getWord(tensor.element), getWord(shape.size()),
                    getAddress(shape), getString(tensor.printSplits())});
  }
  return getAddress(tensors);
}

Constant *DescriptorWriter::getSharedArguments(const Signature &signature) {
  Words words;
  for (const Signature::Tensor &result : signature.results)
    words.push_back(getWord(result.sharedArgument.value_or(-1)));
  return getAddress(words);
}

static attn_rt_device_kind getDeviceKind(const Target &target) {
  if (!target.isGpu())
    return ATTN_RT_CPU;
  return target.isExact() ? ATTN_RT_CUDA_EXACT : ATTN_RT_CUDA;
}

Constant *
DescriptorWriter::getBuilds(const LibraryInterface::Function &function,
                            ArrayRef<LibraryInterface::TargetBuild> builds) {
  Words words;
  for (auto [target, sharedBytes] : builds) {
    llvm::FunctionCallee body = module.getOrInsertFunction(
        LibraryInterface::getBodySymbol(function, target), builder.getVoidTy(),
        builder.getPtrTy(), builder.getInt64Ty(), builder.getPtrTy());
    words.append({getString(target.name), getWord(getDeviceKind(target)),
                  getWord(target.level), getWord(sharedBytes),
                  cast<Constant>(body.getCallee())});
  }
  return getAddress(words);
}

void DescriptorWriter::defineEntryPoint(StringRef symbol,
                                        Constant *descriptor) {
  auto getTypeOfPointers = [&](size_t count) {
    return llvm::FunctionType::get(
        builder.getInt32Ty(),
        SmallVector<llvm::Type *>(count, builder.getPtrTy()),
        /*isVarArg=*/false);
  };
  llvm::Function *entry = llvm::Function::Create(
      getTypeOfPointers(4), GlobalValue::ExternalLinkage, symbol, module);
  builder.SetInsertPoint(
      llvm::BasicBlock::Create(module.getContext(), "", entry));
  SmallVector<llvm::Value *> arguments{descriptor};
  llvm::append_range(arguments, llvm::make_pointer_range(entry->args()));
  builder.CreateRet(builder.CreateCall(
      module.getOrInsertFunction("attn_call", getTypeOfPointers(5)),
      arguments));
}

void LibraryInterface::define(llvm::Module &module,
                              ArrayRef<TargetBuild> builds,
                              uint64_t codeHash) const {
  DescriptorWriter writer(module);
  // The program and its functions point at each other.
  GlobalVariable *placeholder = writer.getAddress({});

  DescriptorWriter::Words descriptors, axes;
  for (const Function &function : functions) {
    const Signature &signature = function.signature;
    descriptors.push_back(writer.getAddress(
        {placeholder, writer.getString(signature.name),
         writer.getWord(signature.arguments.size()),
         writer.getWord(signature.results.size()), writer.getTensors(signature),
         writer.getWord(builds.size()), writer.getBuilds(function, builds),
         writer.getSharedArguments(signature),
         writer.getWord(function.hasStages),
         writer.getWord(function.fingerprint),
         writer.getWord(signature.documents.value_or(-1))}));
    writer.defineEntryPoint(function.symbol, descriptors.back());
  }
  for (const Mesh::Axis &axis : mesh.getAxes())
    axes.append({writer.getString(axis.name), writer.getWord(axis.size)});

  GlobalVariable *program = writer.getAddress(
      {writer.getWord(ATTN_ABI_VERSION), writer.getWord(mesh.getAxes().size()),
       writer.getAddress(axes), writer.getWord(functions.size()),
       writer.getAddress(descriptors), writer.getWord(codeHash)});
  placeholder->replaceAllUsesWith(program);
  for (StringRef name :
       {StringRef(programSymbol), StringRef(ATTN_PROGRAM_SYMBOL)})
    llvm::GlobalAlias::create(GlobalValue::ExternalLinkage, name, program);
}
