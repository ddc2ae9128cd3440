//===- CodeGen.h - From upstream dialects to machine code -----------------===//

#ifndef ATTN_CONVERSION_TOLLVM_CODEGEN_H
#define ATTN_CONVERSION_TOLLVM_CODEGEN_H

#include "attn/Kernel/Target.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/CodeGen.h"

namespace mlir::attn {

/// Device buffers become plain pointers: the host only passes them on.
class HostTypeConverter : public LLVMTypeConverter {
public:
  explicit HostTypeConverter(MLIRContext *context);
};

/// Lowers all that is inside a builtin or GPU module to the LLVM dialect.
LogicalResult convertToLLVM(Operation *module);

/// Returns the PTX or the ELF object of `module`.
FailureOr<std::string> generateCode(Location loc, llvm::Module &module,
                                    const Target &target,
                                    bool optimizes = true);

} // namespace mlir::attn

#endif // ATTN_CONVERSION_TOLLVM_CODEGEN_H
