//===- Foreign.h - Ops of dialects that are not linked --------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_IMPORT_FOREIGN_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_IMPORT_FOREIGN_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

namespace mlir::attn {

/// What replaces an op's results, or why nothing can.
using Translation = llvm::Expected<SmallVector<Value>>;

Translation translateTorchOp(ImplicitLocOpBuilder &builder, Operation *op);
Translation translateStableHloOp(ImplicitLocOpBuilder &builder, Operation *op);

/// StableHLO's lowering spells a concatenation as branches in a generic,
/// through which no split passes. This makes it `tensor.concat`.
void restoreConcatenations(ModuleOp module);

/// Replaces all meshes and shardings of Shardy.
LogicalResult translateShardy(ModuleOp module);

/// Why an op that has no translation is refused, and what to do.
std::string explainRefusal(StringRef opName);

/// A dialect's own class and its stand-in print an attribute alike.
std::string printAttribute(Attribute attribute);

/// On a declaration, or among the attributes of a composite: the text of a
/// module whose `@main` defines it.
constexpr StringLiteral kSourceAttribute = "attnc.source";

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_IMPORT_FOREIGN_H
