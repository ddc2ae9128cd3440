//===- Link.cpp - Objects to a shared library -----------------------------===//
//
// The linker only leaves room for the constants, and they are copied there
// afterwards. Given to it as an object, they would be in memory twice more.
//
//===----------------------------------------------------------------------===//

#include "Link.h"

#include "attn/Support/MemoryFile.h"
#include "lld/Common/Driver.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

#include <deque>
#include <fcntl.h>
#include <mutex>
#include <thread>
#include <unistd.h>

LLD_HAS_DRIVER(elf)

using namespace mlir;
using namespace mlir::attn;

constexpr StringLiteral kConstantSection = ".attn.constants";
constexpr size_t kConstantAlignment = 64;

static size_t getRoom(const ConstantData &constant) {
  return llvm::alignTo(constant.getBytes().size() + 1, kConstantAlignment);
}

/// The section comes first, so that all else stays within reach of the code's
/// 32-bit offsets, however large it is.
static std::string printLinkerScript(ArrayRef<ConstantData> constants) {
  std::string script;
  llvm::raw_string_ostream os(script);
  os << "SECTIONS { " << kConstantSection << " : ALIGN(" << kConstantAlignment
     << ") {\n";
  for (const ConstantData &constant : constants)
    os << llvm::formatv("HIDDEN({0} = .); . += {1};\n", constant.getSymbol(),
                        getRoom(constant));
  os << "} } INSERT BEFORE .rodata;\n";
  return script;
}

static void fillIn(std::string &library, ArrayRef<ConstantData> constants) {
  auto object = llvm::cantFail(
      llvm::object::ObjectFile::createObjectFile({library, "library"}));
  for (llvm::object::SectionRef section : object->sections()) {
    if (llvm::cantFail(section.getName()) != kConstantSection)
      continue;
    size_t offset =
        llvm::cantFail(section.getContents()).data() - library.data();
    for (const ConstantData &constant : constants) {
      llvm::copy(constant.getBytes(), &library[offset]);
      offset += getRoom(constant);
    }
  }
}

/// Appends to `library`. It comes through a pipe, because LLD crashes if a file
/// cannot be written.
static LogicalResult runLinker(Location loc, SmallVector<std::string> arguments,
                               std::string &library) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    return emitError(loc, "cannot create a pipe: ")
           << llvm::errnoAsErrorCode().message();
  std::jthread reader([&] {
    std::vector<char> piece(1 << 16);
    while (size_t count =
               llvm::cantFail(llvm::sys::fs::readNativeFile(ends[0], piece)))
      library.append(piece.data(), count);
    close(ends[0]);
  });
  arguments.push_back("--output=" + MemoryFile::getPath(ends[1]));

  std::string log;
  llvm::raw_string_ostream os(log);
  static std::mutex linkerState;
  std::scoped_lock lock(linkerState);
  lld::Result result = lld::lldMain(
      llvm::map_to_vector(arguments, std::mem_fn(&std::string::c_str)), os, os,
      {{lld::Gnu, &lld::elf::link}});
  close(ends[1]);
  if (result.retCode != 0)
    return emitError(loc, "linking failed: ") << log;
  return success();
}

FailureOr<std::string> attn::linkSharedObject(Location loc,
                                              ArrayRef<std::string> objects,
                                              ArrayRef<ConstantData> constants,
                                              StringRef runtimeLibrary) {
  SmallVector<std::string> arguments{
      "ld.lld",
      "-shared",
      "--eh-frame-hdr",
      "--threads=1",
      "-rpath=$ORIGIN",
      ("-rpath=" + llvm::sys::path::parent_path(runtimeLibrary)).str(),
      runtimeLibrary.str()};
  SmallVector<StringRef> inputs(objects);
  std::string script = printLinkerScript(constants);
  if (!constants.empty())
    inputs.push_back(script);
  std::deque<MemoryFile> files;
  for (StringRef input : inputs) {
    if (failed(files.emplace_back(loc).create(input)))
      return failure();
    arguments.push_back(files.back().getPath());
  }

  // More than enough, since a string that grows is in memory twice.
  size_t bytes = 1 << 20;
  for (StringRef input : inputs)
    bytes += 2 * input.size();
  for (const ConstantData &constant : constants)
    bytes += getRoom(constant);
  std::string library;
  library.reserve(bytes);
  if (failed(runLinker(loc, std::move(arguments), library)))
    return failure();
  fillIn(library, constants);
  return library;
}
