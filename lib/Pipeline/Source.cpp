//===- Source.cpp - Reading IR files --------------------------------------===//

#include "attn/Pipeline/Source.h"

#include "LongLiterals.h"
#include "StableHlo.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/ConvertUTF.h"

using namespace llvm;

static Expected<std::unique_ptr<MemoryBuffer>>
readUtf8(StringRef path, bool requiresNullTerminator) {
  auto file = MemoryBuffer::getFileOrSTDIN(path, /*IsText=*/false,
                                           requiresNullTerminator);
  if (!file)
    return createFileError(path, file.getError());

  StringRef text = (*file)->getBuffer();
  ArrayRef<char> bytes(text.data(), text.size());
  std::string decoded;
  if (hasUTF16ByteOrderMark(bytes)) {
    if (!convertUTF16ToUTF8String(bytes, decoded))
      return createFileError(path, createStringError("invalid UTF-16"));
    text = decoded;
  } else if (!text.consume_front("\xEF\xBB\xBF")) {
    return std::move(*file);
  }
  return MemoryBuffer::getMemBufferCopy(text, (*file)->getBufferIdentifier());
}

Expected<std::unique_ptr<MemoryBuffer>>
mlir::attn::readSource(StringRef path, bool requiresNullTerminator) {
  auto file = readUtf8(path, requiresNullTerminator);
  if (file && isStableHlo(**file))
    return lowerStableHlo(**file);
  return file;
}

Expected<mlir::OwningOpRef<mlir::ModuleOp>>
mlir::attn::parseProgram(StringRef path, SourceMgr &sources,
                         MLIRContext *context) {
  auto file = readSource(path, /*requiresNullTerminator=*/false);
  if (!file)
    return file.takeError();
  if (isBytecode(**file)) {
    // Resources point into the file, and keep it only for as long as they do.
    auto owner = std::make_shared<SourceMgr>();
    owner->AddNewSourceBuffer(std::move(*file), SMLoc());
    return parseSourceFile<ModuleOp>(owner, context);
  }
  LongLiterals literals(**file);
  sources.AddNewSourceBuffer(literals.extract(), SMLoc());
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(
      sources, ParserConfig(context, /*verifyAfterParse=*/false));
  if (!module || failed(literals.restore(*module)) || failed(verify(*module)))
    return nullptr;
  return module;
}
