//===- Output.cpp - Writing a file whole or not at all --------------------===//

#include "attn/Conversion/Output.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

#include <filesystem>

using namespace llvm;

// llvm::writeToOutput renames its file even after a write has failed.
Error mlir::attn::writeOutput(StringRef path, StringRef content,
                              function_ref<Error()> then) {
  std::error_code code;
  auto write = [&](raw_fd_ostream &&os) -> Error {
    if (!code) {
      (os << content).flush();
      code = os.error();
      os.clear_error();
    }
    if (code)
      return createFileError(path, code);
    return then ? then() : Error::success();
  };
  if (path == "-" || std::filesystem::is_other(path.str(), code))
    return write(raw_fd_ostream(path, code));

  std::string destination = std::filesystem::weakly_canonical(path.str(), code);
  if (code)
    return createFileError(path, code);
  auto temporary = sys::fs::TempFile::create(destination + ".%%%%%%");
  if (!temporary)
    return createFileError(path, temporary.takeError());
  if (Error error = write(raw_fd_ostream(temporary->FD, /*shouldClose=*/false)))
    return joinErrors(std::move(error), temporary->discard());
  if (Error error = temporary->keep(destination))
    return createFileError(path, std::move(error));
  return Error::success();
}
