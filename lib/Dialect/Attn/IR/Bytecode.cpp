//===- Bytecode.cpp - The dialect's version in bytecode -------------------===//
//
// Since version 1, an op of attention stores its properties as one dictionary,
// so that it can gain attributes. Files without a version have them one by one,
// in the order of their names.
//
//===----------------------------------------------------------------------===//

#include "attn/Dialect/Attn/IR/Attn.h"

#include "mlir/Bytecode/BytecodeImplementation.h"

using namespace mlir;
using namespace mlir::attn;

constexpr uint64_t kVersion = 1;

namespace {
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
    return std::make_unique<DialectVersion>();
  }
};
} // namespace

void AttnDialect::registerBytecode() { addInterfaces<AttnBytecode>(); }

static bool isUnversioned(DialectBytecodeReader &reader) {
  return failed(reader.getDialectVersion<AttnDialect>());
}

template <typename Op>
static LogicalResult readDictionary(DialectBytecodeReader &reader,
                                    typename Op::Properties &properties) {
  DictionaryAttr dictionary;
  if (failed(reader.readOptionalAttribute(dictionary)))
    return failure();
  return dictionary
             ? Op::setPropertiesFromAttr(properties, dictionary,
                                         [&] { return reader.emitError(); })
             : success();
}

template <typename... Attrs>
static LogicalResult readOptional(DialectBytecodeReader &reader,
                                  Attrs &...attributes) {
  return success((succeeded(reader.readOptionalAttribute(attributes)) && ...));
}

static LogicalResult readUnversioned(DialectBytecodeReader &reader,
                                     SdpaOp::Properties &to) {
  return readOptional(reader, to.mask, to.scale, to.strategy);
}

static LogicalResult readUnversioned(DialectBytecodeReader &reader,
                                     SdpaBackwardOp::Properties &to) {
  return readOptional(reader, to.deterministic, to.mask, to.scale, to.strategy);
}

static LogicalResult readUnversioned(DialectBytecodeReader &reader,
                                     LocalSdpaOp::Properties &to) {
  return failure(failed(reader.readAttribute(to.group_size)) ||
                 failed(readOptional(reader, to.mask)) ||
                 failed(reader.readAttribute(to.scale)));
}

static LogicalResult readUnversioned(DialectBytecodeReader &reader,
                                     LocalSdpaPartialOp::Properties &to) {
  return failure(failed(readOptional(reader, to.accumulate)) ||
                 failed(reader.readAttribute(to.group_size)) ||
                 failed(readOptional(reader, to.mask)) ||
                 failed(reader.readAttribute(to.scale)));
}

static LogicalResult readUnversioned(DialectBytecodeReader &reader,
                                     LocalSdpaBackwardOp::Properties &to) {
  // Before this version of MLIR's format, segment sizes were an attribute.
  constexpr uint64_t kNativeSegmentSizes = 6;
  bool isNative = reader.getBytecodeVersion() >= kNativeSegmentSizes;
  DenseI32ArrayAttr sizes;
  if (failed(readOptional(reader, to.deterministic)) ||
      failed(reader.readAttribute(to.group_size)) ||
      failed(readOptional(reader, to.mask)) ||
      (!isNative && failed(reader.readAttribute(sizes))) ||
      failed(reader.readAttribute(to.scale)))
    return failure();
  MutableArrayRef<int32_t> segments(to.operandSegmentSizes);
  return isNative ? reader.readSparseArray(segments)
                  : convertFromAttribute(segments, sizes,
                                         [&] { return reader.emitError(); });
}

#define ATTN_STORE_AS_DICTIONARY(Op)                                           \
  LogicalResult Op::readProperties(DialectBytecodeReader &reader,              \
                                   OperationState &state) {                    \
    auto &properties = state.getOrAddProperties<Properties>();                 \
    return isUnversioned(reader) ? readUnversioned(reader, properties)         \
                                 : readDictionary<Op>(reader, properties);     \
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
