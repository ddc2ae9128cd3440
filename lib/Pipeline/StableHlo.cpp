//===- StableHlo.cpp - Files of StableHLO ---------------------------------===//

#include "StableHlo.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

using namespace llvm;

constexpr StringLiteral kScript =
#include "lower_stablehlo.inc"
    ;

bool mlir::attn::isStableHlo(MemoryBufferRef file) {
  // The rest of a large file is weights, and reading them would take memory.
  StringRef start = file.getBuffer().take_front(1 << 20);
  if (isBytecode(file))
    return start.take_front(32).contains("StableHLO_v");
  bool hasGenericOp = false;
  for (StringRef line : split(start, '\n')) {
    line = line.split("//").first;
    if (line.contains("= stablehlo.") || line.contains("= chlo."))
      return true;
    hasGenericOp |= line.contains("= \"stablehlo.");
  }
  return hasGenericOp && !start.contains("linalg.");
}

/// The package's commands name their own Python, and a checkout has one in
/// `.venv`.
static std::string findPython() {
  if (std::optional<std::string> chosen = sys::Process::GetEnv("ATTN_PYTHON"))
    return *chosen;
  std::string tool = sys::fs::getMainExecutable(nullptr, nullptr);
  std::string own =
      (sys::path::parent_path(tool) + "/../../.venv/bin/python").str();
  return sys::fs::can_execute(own) ? own : "python3";
}

Expected<std::unique_ptr<MemoryBuffer>>
mlir::attn::lowerStableHlo(MemoryBufferRef file) {
  StringRef name = file.getBufferIdentifier();
  auto fail = [&](const Twine &cause) {
    return createFileError(
        name, createStringError("cannot lower StableHLO: " + cause));
  };
  ErrorOr<std::string> python = sys::findProgramByName(findPython());
  if (!python)
    return fail("it needs a Python with jaxlib; set ATTN_PYTHON to one");
  SmallString<128> folder;
  if (std::error_code error = sys::fs::createUniqueDirectory("attnc", folder))
    return fail(error.message());
  scope_exit cleanUp(
      [&] { std::ignore = sys::fs::remove_directories(folder); });
  std::string input = (folder + "/input").str(),
              output = (folder + "/output").str(),
              log = (folder + "/log").str(), problem;
  if (Error error = writeToOutput(input, [&](raw_ostream &os) {
        os << file.getBuffer();
        return Error::success();
      }))
    return std::move(error);

  int status = sys::ExecuteAndWait(
      *python, {*python, "-P", "-c", kScript, input, name, output},
      /*Env=*/std::nullopt, /*Redirects=*/{StringRef(), StringRef(), log},
      /*SecondsToWait=*/0, /*MemoryLimit=*/0, &problem);
  auto result = MemoryBuffer::getFile(status == 0 ? output : log);
  if (status != 0 || !result)
    return fail(problem + (result ? (*result)->getBuffer().trim() : ""));
  // Its ops have their locations in the user's file.
  return MemoryBuffer::getMemBufferCopy((*result)->getBuffer(),
                                        name + " in linalg");
}
