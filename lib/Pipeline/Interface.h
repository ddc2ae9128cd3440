//===- Interface.h - What a compiled library exports ----------------------===//

#ifndef ATTN_LIB_PIPELINE_INTERFACE_H
#define ATTN_LIB_PIPELINE_INTERFACE_H

#include "attn/Conversion/ToBuffers/Signature.h"
#include "attn/Dialect/Attn/IR/Mesh.h"
#include "attn/Kernel/Target.h"
#include "llvm/IR/Module.h"

namespace mlir::attn {

struct LibraryInterface {
  struct Function {
    Signature signature;
    std::string symbol;
    bool hasStages;
    int64_t fingerprint;
  };
  struct TargetBuild {
    Target target;
    int64_t sharedBytes = 0;
  };

  /// Fails, with an error, if the functions cannot all be C functions.
  static FailureOr<LibraryInterface> read(ModuleOp module, StringRef prefix);

  /// The name that joins a body to its entry in the descriptors.
  static std::string getBodySymbol(const Function &function,
                                   const Target &target);

  /// Defines the `attn_program` and the entry points.
  void define(llvm::Module &module, ArrayRef<TargetBuild> builds,
              uint64_t codeHash) const;
  std::string printHeader() const;

  Mesh mesh;
  std::string programSymbol;
  SmallVector<Function, 0> functions;
};

} // namespace mlir::attn

#endif // ATTN_LIB_PIPELINE_INTERFACE_H
