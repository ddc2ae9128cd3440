//===- Misspellings.cpp - Names that MLIR would silently ignore -----------===//

#include "attn/Dialect/Attn/IR/Attn.h"

#include "Verifiers.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mlir::attn;

static LogicalResult refuse(InFlightDiagnostic error, StringRef kind,
                            StringRef name, ArrayRef<StringRef> known) {
  error << "has the unknown " << kind << " '" << name << "'";
  if (!known.empty())
    error << "; expected " << (known.size() > 1 ? "one of " : "")
          << llvm::join(known, ", ");
  return error;
}

LogicalResult attn::verifyPropertyNames(EmitErrorFn emitError,
                                        Attribute properties,
                                        ArrayRef<StringRef> known) {
  if (auto dictionary = dyn_cast<DictionaryAttr>(properties))
    for (NamedAttribute property : dictionary)
      if (!llvm::is_contained(known, property.getName().getValue()))
        return refuse(emitError() << "the op ", "property", property.getName(),
                      known);
  return success();
}

/// What may stand between the braces of the op's usual syntax.
static SmallVector<StringRef> listAttributeNames(Operation *op) {
  if (isa<MeshOp>(op))
    return {AttnDialect::kFlops, AttnDialect::kLinks, AttnDialect::kMemoryLimit,
            AttnDialect::kMicroBatches};
  SmallVector<StringRef> names;
  for (StringAttr name : op->getName().getAttributeNames())
    if (name != "clause_names" && !name.strref().ends_with("SegmentSizes"))
      names.push_back(name);
  return names;
}

LogicalResult attn::verifyNoStrayAttributes(Operation *op) {
  for (NamedAttribute attribute : op->getDiscardableAttrs())
    if (!attribute.getName().strref().contains('.'))
      return refuse(op->emitOpError(), "attribute", attribute.getName(),
                    listAttributeNames(op));
  return success();
}

/// The dialect's attribute that was meant, or an empty string. Other projects'
/// attributes, such as `sdy.sharding`, are too far from any.
static StringRef findIntendedName(NamedAttribute attribute,
                                  bool mayLackPrefix) {
  StringRef name = attribute.getName(), nearest;
  if (name.starts_with("attn."))
    return {};
  StringRef rest = name.split('.').second;
  Attribute value = attribute.getValue();
  if (auto list = dyn_cast<ArrayAttr>(value); list && !list.empty())
    value = list[0];
  bool hasOurValue = isa<AttnDialect>(value.getDialect());
  std::string completed = ("attn." + (rest.empty() ? name : rest)).str();
  bool tryCompleted = hasOurValue || (mayLackPrefix && rest.empty());
  unsigned fewestEdits = 3;
  for (StringRef known : AttnDialect::kAttributeNames) {
    unsigned edits = known.edit_distance_insensitive(name);
    if (tryCompleted)
      edits = std::min(edits, known.edit_distance_insensitive(completed));
    if (edits < fewestEdits) {
      fewestEdits = edits;
      nearest = known;
    }
  }
  return nearest;
}

static LogicalResult checkSpelling(Operation *op, const Twine &subject,
                                   ArrayRef<NamedAttribute> attributes) {
  // On other ops, a plain `stages` or `links` may well be someone else's.
  bool mayLackPrefix = isa<FunctionOpInterface, ModuleOp>(op);
  for (NamedAttribute attribute : attributes)
    if (StringRef intended = findIntendedName(attribute, mayLackPrefix);
        !intended.empty())
      return refuse(emitError(op->getLoc()) << subject << " ", "attribute",
                    attribute.getName(), intended);
  return success();
}

static LogicalResult checkSpelling(Operation *op) {
  if (failed(checkSpelling(op, "'" + op->getName().getStringRef() + "' op",
                           llvm::to_vector(op->getDiscardableAttrs()))))
    return failure();
  auto function = dyn_cast<FunctionOpInterface>(op);
  if (!function)
    return success();
  for (unsigned index : llvm::seq(function.getNumArguments()))
    if (failed(checkSpelling(op, "argument " + Twine(index),
                             function.getArgAttrs(index))))
      return failure();
  for (unsigned index : llvm::seq(function.getNumResults()))
    if (failed(checkSpelling(op, "result " + Twine(index),
                             function.getResultAttrs(index))))
      return failure();
  return success();
}

LogicalResult attn::checkAttributeSpelling(Operation *root) {
  return failure(
      root->walk([](Operation *op) { return WalkResult(checkSpelling(op)); })
          .wasInterrupted());
}
