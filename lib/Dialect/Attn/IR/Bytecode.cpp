//===- Bytecode.cpp - The dialect's version in bytecode -------------------===//
//
// An op of attention stores its properties as one dictionary, so that it can
// gain attributes without a new version.
//
//===----------------------------------------------------------------------===//

#include "attn/Dialect/Attn/IR/Attn.h"

#include "mlir/Bytecode/BytecodeImplementation.h"

using namespace mlir;
using namespace mlir::attn;

/// In version 1, `attn.variant` stored its dropout and its softcap in turn.
constexpr uint64_t kVersion = 2;

namespace {

struct Version : DialectVersion {
  explicit Version(uint64_t number) : number(number) {}
  uint64_t number;
};
struct AttnBytecode : BytecodeDialectInterface {
  explicit AttnBytecode(Dialect *dialect) : BytecodeDialectInterface(dialect) {}

  void writeVersion(DialectBytecodeWriter &writer) const final {
    writer.writeVarInt(kVersion);
  }

  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const final {
    uint64_t version = 0;
    if (failed(reader.readVarInt(version)))
      return nullptr;
    if (version > kVersion) {
      reader.emitError("the file has version ")
          << version << " of the attn dialect, and this release reads up to "
          << kVersion;
      return nullptr;
    }
    return std::make_unique<Version>(version);
  }
};
} // namespace

void AttnDialect::registerBytecode() { addInterfaces<AttnBytecode>(); }

template <typename Op>
static LogicalResult readDictionary(DialectBytecodeReader &reader,
                                    typename Op::Properties &properties) {
  if (failed(reader.getDialectVersion<AttnDialect>()))
    return reader.emitError(
        "the file has no version of the attn dialect, so no release wrote it");
  DictionaryAttr dictionary;
  if (failed(reader.readOptionalAttribute(dictionary)))
    return failure();
  return dictionary
             ? Op::setPropertiesFromAttr(properties, dictionary,
                                         [&] { return reader.emitError(); })
             : success();
}

LogicalResult VariantOp::readProperties(DialectBytecodeReader &reader,
                                        OperationState &state) {
  Properties &properties = state.getOrAddProperties<Properties>();
  FailureOr<const DialectVersion *> version =
      reader.getDialectVersion<AttnDialect>();
  if (failed(version) || static_cast<const Version *>(*version)->number > 1)
    return readDictionary<VariantOp>(reader, properties);
  return failure(failed(reader.readOptionalAttribute(properties.dropout)) ||
                 failed(reader.readOptionalAttribute(properties.softcap)));
}

void VariantOp::writeProperties(DialectBytecodeWriter &writer) {
  writer.writeOptionalAttribute(
      getPropertiesAsAttr(getContext(), getProperties()));
}

#define ATTN_STORE_AS_DICTIONARY(Op)                                           \
  LogicalResult Op::readProperties(DialectBytecodeReader &reader,              \
                                   OperationState &state) {                    \
    return readDictionary<Op>(reader, state.getOrAddProperties<Properties>()); \
  }                                                                            \
  void Op::writeProperties(DialectBytecodeWriter &writer) {                    \
    writer.writeOptionalAttribute(                                             \
        getPropertiesAsAttr(getContext(), getProperties()));                   \
  }

ATTN_STORE_AS_DICTIONARY(SdpaOp)
ATTN_STORE_AS_DICTIONARY(SdpaBackwardOp)
ATTN_STORE_AS_DICTIONARY(LocalSdpaOp)
ATTN_STORE_AS_DICTIONARY(LocalSdpaPartialOp)
ATTN_STORE_AS_DICTIONARY(LocalSdpaBackwardOp)
ATTN_STORE_AS_DICTIONARY(LocalSdpaTermsOp)
ATTN_STORE_AS_DICTIONARY(LocalSdpaFinishOp)
ATTN_STORE_AS_DICTIONARY(LocalCaptureBackwardOp)
