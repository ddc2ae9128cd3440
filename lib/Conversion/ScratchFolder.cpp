//===- ScratchFolder.cpp - A folder for the files of other tools ----------===//

#include "attn/Conversion/ScratchFolder.h"

#include "attn/Conversion/Output.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;
using namespace mlir::attn;

ScratchFolder::~ScratchFolder() {
  if (!folder.empty())
    std::ignore = llvm::sys::fs::remove_directories(folder);
}

LogicalResult ScratchFolder::create() {
  if (std::error_code error =
          llvm::sys::fs::createUniqueDirectory("attn", folder))
    return emitError(loc, "cannot create the temporary folder ")
           << folder << ": " << error.message();
  return success();
}

std::string ScratchFolder::getPath(const Twine &name) const {
  return (folder + "/" + name).str();
}

LogicalResult ScratchFolder::write(const Twine &name, StringRef content) const {
  if (llvm::Error error = writeOutput(getPath(name), content))
    return emitError(loc, llvm::toString(std::move(error)));
  return success();
}

FailureOr<std::string> ScratchFolder::read(const Twine &name) const {
  auto buffer = llvm::MemoryBuffer::getFile(getPath(name));
  if (!buffer)
    return emitError(loc, "cannot read ")
           << getPath(name) << ": " << buffer.getError().message();
  return (*buffer)->getBuffer().str();
}
