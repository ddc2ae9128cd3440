//===- Signature.cpp - A partitioned function's tensors -------------------===//

#include "attn/Conversion/ToBuffers/Signature.h"

#include "attn/abi.h"

using namespace mlir;
using namespace mlir::attn;

std::optional<attn_element_type> attn::getElementCode(Type type) {
  std::string name;
  llvm::raw_string_ostream(name) << type;
#define ATTN_MATCH(code, irName, ...)                                          \
  if (name == irName)                                                          \
    return code;
  ATTN_FOR_EACH_ELEMENT_TYPE(ATTN_MATCH)
#undef ATTN_MATCH
  return std::nullopt;
}

/// Reads the arguments or the results: tensors, then their dynamic extents.
static LogicalResult readTensors(func::FuncOp function, TypeRange types,
                                 ArrayAttr attributes,
                                 SmallVectorImpl<Signature::Tensor> &tensors) {
  size_t extentCount = 0;
  for (auto entry :
       attributes ? attributes.getValue() : ArrayRef<Attribute>()) {
    auto dictionary = cast<DictionaryAttr>(entry);
    auto whole = dictionary.getAs<TypeAttr>(AttnDialect::kWholeType);
    if (!whole)
      break;
    auto type = cast<RankedTensorType>(whole.getValue());
    std::optional<attn_element_type> element =
        getElementCode(type.getElementType());
    if (!element)
      return emitError(function.getLoc(), "the elements of ")
             << type
             << " are not supported; use f16, bf16, f32, f64, f8E4M3FN, i1, "
                "i8, i16, i32 or i64";
    if (type.getRank() > ATTN_MAX_DIMS)
      return emitError(function.getLoc())
             << type << " has " << type.getRank()
             << " dimensions, above the limit of " << ATTN_MAX_DIMS;

    Signature::Tensor &tensor =
        tensors.emplace_back(Signature::Tensor{type, *element, /*splits=*/{}});
    if (auto sharding =
            dictionary.getAs<ShardingAttr>(AttnDialect::kSharding)) {
      tensor.splits.assign(sharding.getSplits());
      tensor.stage = sharding.getStage();
    } else {
      tensor.splits.assign(type.getRank(),
                           SplitAttr::getWhole(type.getContext()));
    }
    extentCount += type.getNumDynamicDims();
  }

  TypeRange extents = types.drop_front(tensors.size());
  if (extents.size() != extentCount ||
      !llvm::all_of(extents, llvm::IsaPred<IndexType>))
    return emitError(function.getLoc(), "expected tensors with '")
           << AttnDialect::kWholeType << "' and then " << extentCount
           << " index extents, but got (" << types << ")";
  return success();
}

FailureOr<Signature> Signature::read(func::FuncOp function) {
  if (function.isExternal() || !function.getBody().hasOneBlock())
    return emitError(function.getLoc(), "@")
           << function.getName() << " needs a body of one block";
  if (!function->hasAttr(AttnDialect::kPartitioned))
    return emitError(function.getLoc(), "@")
           << function.getName() << " is not partitioned";

  Signature signature{function.getName().str(), {}, {}};
  if (failed(readTensors(function, function.getArgumentTypes(),
                         function.getArgAttrsAttr(), signature.arguments)) ||
      failed(readTensors(function, function.getResultTypes(),
                         function.getResAttrsAttr(), signature.results)))
    return failure();
  for (size_t argument : llvm::seq(signature.arguments.size()))
    if (std::optional<unsigned> result = getAliasedResult(function, argument))
      signature.results[*result].sharedArgument = argument;
  signature.documents = findDocumentsArgument(function);
  return signature;
}

/// As in the IR, without the angle brackets.
static std::string printBare(auto attribute) {
  std::string bracketed;
  llvm::raw_string_ostream os(bracketed);
  attribute.printStripped(os);
  return StringRef(bracketed).split('<').second.drop_back().str();
}

std::string Signature::Tensor::printSplits() const {
  return "[" + llvm::join(llvm::map_range(splits, printBare<SplitAttr>), ", ") +
         "]" + (stage ? " on {" + printBare(stage) + "}" : "");
}
