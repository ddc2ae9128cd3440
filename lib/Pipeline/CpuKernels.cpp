//===- CpuKernels.cpp - Objects for the CPU's kernels ---------------------===//
//
// LLVM's work on the kernels is most of a compilation. No kernel calls another,
// so groups of them compile at once. An LLVMContext serves only one thread, and
// a group reaches a context of its own as bitcode.
//
//===----------------------------------------------------------------------===//

#include "CpuKernels.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/Support/ThreadPool.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace mlir;
using namespace mlir::attn;

/// This does not follow the number of cores, since ranks that compile on
/// different machines must get the same library.
static constexpr size_t kMaxGroups = 8;

using Group = SmallPtrSet<llvm::Function *, 4>;

static std::string extractBitcode(llvm::Module &host, const Group &kernels) {
  llvm::ValueToValueMapTy copies;
  std::unique_ptr<llvm::Module> extracted =
      llvm::CloneModule(host, copies, [&](const llvm::GlobalValue *global) {
        const auto *function = dyn_cast<llvm::Function>(global);
        return !function || kernels.contains(function);
      });
  for (llvm::Function *kernel : kernels)
    kernel->deleteBody();
  std::string bitcode;
  llvm::raw_string_ostream os(bitcode);
  llvm::WriteBitcodeToFile(*extracted, os,
                           /*ShouldPreserveUseListOrder=*/true);
  return bitcode;
}

static FailureOr<std::string> compileBitcode(Location loc, StringRef bitcode,
                                             const Target &target) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      llvm::cantFail(llvm::parseBitcodeFile({bitcode, "kernels"}, context));
  return generateCode(loc, *module, target);
}

FailureOr<SmallVector<std::string>>
attn::compileCpuKernels(Location loc, llvm::Module &host,
                        ArrayRef<StringRef> names, const Target &target) {
  SmallVector<Group> groups(std::min(names.size(), kMaxGroups));
  for (auto [index, name] : llvm::enumerate(names)) {
    llvm::Function *kernel = host.getFunction(name);
    kernel->setName(name + "." + target.name);
    kernel->setLinkage(llvm::GlobalValue::ExternalLinkage);
    kernel->setVisibility(llvm::GlobalValue::HiddenVisibility);
    groups[index % groups.size()].insert(kernel);
  }

  llvm::DefaultThreadPool pool;
  SmallVector<std::shared_future<FailureOr<std::string>>> pending;
  for (const Group &group : groups)
    pending.push_back(pool.async([&, bitcode = extractBitcode(host, group)] {
      return compileBitcode(loc, bitcode, target);
    }));

  SmallVector<std::string> objects;
  for (const auto &object : pending) {
    if (failed(object.get()))
      return failure();
    objects.push_back(*object.get());
  }
  return objects;
}
