//===- MemoryFile.cpp - A file for another tool, on no disk ---------------===//

#include "attn/Support/MemoryFile.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

#include <sys/mman.h>
#include <unistd.h>

using namespace mlir;
using namespace mlir::attn;

MemoryFile::~MemoryFile() {
  if (descriptor >= 0)
    close(descriptor);
}

LogicalResult MemoryFile::create(StringRef content) {
  descriptor = memfd_create("attn", MFD_CLOEXEC);
  std::error_code error = llvm::errnoAsErrorCode();
  if (descriptor >= 0) {
    llvm::raw_fd_ostream os(descriptor, /*shouldClose=*/false);
    (os << content).flush();
    error = os.error();
    os.clear_error();
  }
  if (error)
    return emitError(loc, "cannot write a temporary file: ") << error.message();
  return success();
}

FailureOr<std::string> MemoryFile::read() const {
  auto buffer = llvm::MemoryBuffer::getFile(getPath());
  if (!buffer)
    return emitError(loc, "cannot read a temporary file: ")
           << buffer.getError().message();
  return (*buffer)->getBuffer().str();
}

std::string MemoryFile::getPath(int descriptor) {
  return llvm::formatv("/proc/{0}/fd/{1}", getpid(), descriptor);
}
