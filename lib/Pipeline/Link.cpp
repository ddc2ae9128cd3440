//===- Link.cpp - Objects to a shared library -----------------------------===//

#include "Link.h"

#include "attn/Conversion/ScratchFolder.h"
#include "lld/Common/Driver.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/Path.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

using namespace mlir;
using namespace mlir::attn;

FailureOr<std::string> attn::linkSharedObject(Location loc,
                                              ArrayRef<std::string> objects,
                                              StringRef runtimeLibrary) {
  ScratchFolder folder(loc);
  if (failed(folder.create()))
    return failure();
  SmallVector<std::string> arguments{
      "ld.lld",
      "-shared",
      "--eh-frame-hdr",
      "--threads=1",
      "-rpath=$ORIGIN",
      ("-rpath=" + llvm::sys::path::parent_path(runtimeLibrary)).str(),
      "--output=" + folder.getPath("library.so"),
      runtimeLibrary.str()};
  for (auto [index, object] : llvm::enumerate(objects)) {
    std::string name = std::to_string(index) + ".o";
    if (failed(folder.write(name, object)))
      return failure();
    arguments.push_back(folder.getPath(name));
  }

  std::string log;
  llvm::raw_string_ostream os(log);
  static std::mutex linkerState;
  std::scoped_lock lock(linkerState);
  if (lld::lldMain(
          llvm::map_to_vector(arguments, std::mem_fn(&std::string::c_str)), os,
          os, {{lld::Gnu, &lld::elf::link}})
          .retCode != 0)
    return emitError(loc, "linking failed: ") << log;
  return folder.read("library.so");
}
