//===- StandIns.cpp - Just enough of other dialects to parse exports ------===//
//
// Their ops stay unregistered and their attributes opaque. The generic form of
// any op parses, and the custom form of those that exporters print that way.
//
//===----------------------------------------------------------------------===//

#include "attn/Dialect/Attn/Transforms/Passes.h"

#include "Foreign.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"

using namespace mlir;
using namespace mlir::attn;

/// `ins(%a, %b : T, T)`
static ParseResult parseOperands(OpAsmParser &parser, OperationState &state,
                                 StringRef keyword) {
  SMLoc start = parser.getCurrentLocation();
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
  return failure(
      parser.parseKeyword(keyword) || parser.parseLParen() ||
      parser.parseOperandList(operands) || parser.parseColonTypeList(types) ||
      parser.parseRParen() ||
      parser.resolveOperands(operands, types, start, state.operands));
}

/// `{...} NAME(VALUE)... ins(...) outs(...) {...} -> TYPES`
static ParseResult parseTorchOp(OpAsmParser &parser, OperationState &state) {
  if (parser.parseOptionalAttrDict(state.attributes))
    return failure();
  for (StringRef name; succeeded(parser.parseOptionalKeyword(
           &name, {"dimension", "inclusive", "unique_indices"}));) {
    Attribute value;
    if (parser.parseLParen() ||
        parser.parseAttribute(value, name, state.attributes) ||
        parser.parseRParen())
      return failure();
  }
  return failure(parseOperands(parser, state, "ins") ||
                 parseOperands(parser, state, "outs") ||
                 parser.parseRegion(*state.addRegion()) ||
                 parser.parseArrow() || parser.parseTypeList(state.types));
}

/// `: T`, as the type of the one operand.
static ParseResult parseTypeOf(OpAsmParser &parser, OperationState &state,
                               OpAsmParser::UnresolvedOperand operand) {
  Type type;
  return failure(parser.parseOptionalAttrDict(state.attributes) ||
                 parser.parseColonType(type) ||
                 parser.resolveOperand(operand, type, state.operands));
}

static ParseResult parseYield(OpAsmParser &parser, OperationState &state) {
  OpAsmParser::UnresolvedOperand operand;
  return failure(parser.parseOperand(operand) ||
                 parseTypeOf(parser, state, operand));
}

/// Keeps what is in angle brackets as Shardy's attribute of that `name`.
static ParseResult parseOpaque(OpAsmParser &parser, OperationState &state,
                               StringRef name) {
  const char *begin = parser.getCurrentLocation().getPointer();
  auto skipToken = [&] {
    StringRef word;
    std::string text;
    StringAttr symbol;
    int64_t number = 0;
    return !parser.parseOptionalComma() || !parser.parseOptionalEqual() ||
           !parser.parseOptionalColon() || !parser.parseOptionalQuestion() ||
           !parser.parseOptionalLBrace() || !parser.parseOptionalRBrace() ||
           !parser.parseOptionalLSquare() || !parser.parseOptionalRSquare() ||
           !parser.parseOptionalLParen() || !parser.parseOptionalRParen() ||
           !parser.parseOptionalKeyword(&word) ||
           !parser.parseOptionalString(&text) ||
           !parser.parseOptionalSymbolName(symbol) ||
           parser.parseOptionalInteger(number).has_value();
  };
  if (parser.parseLess())
    return failure();
  const char *last = begin;
  for (int depth = 1; depth > 0;) {
    last = parser.getCurrentLocation().getPointer();
    if (succeeded(parser.parseOptionalLess()))
      ++depth;
    else if (succeeded(parser.parseOptionalGreater()))
      --depth;
    else if (!skipToken())
      return parser.parseGreater();
  }
  Builder &builder = parser.getBuilder();
  state.addAttribute(
      name, OpaqueAttr::get(builder.getStringAttr("sdy"),
                            (name + StringRef(begin, last + 1 - begin)).str(),
                            builder.getNoneType()));
  return success();
}

static ParseResult parseMesh(OpAsmParser &parser, OperationState &state) {
  StringAttr name;
  return failure(parser.parseSymbolName(name, SymbolTable::getSymbolAttrName(),
                                        state.attributes) ||
                 parser.parseEqual() || parseOpaque(parser, state, "mesh") ||
                 parser.parseOptionalAttrDict(state.attributes));
}

static ParseResult parseConstraint(OpAsmParser &parser, OperationState &state) {
  OpAsmParser::UnresolvedOperand operand;
  if (parser.parseOperand(operand) || parseOpaque(parser, state, "sharding") ||
      parseTypeOf(parser, state, operand))
    return failure();
  state.addTypes(state.operands.front().getType());
  return success();
}

static ParseResult refuse(OpAsmParser &parser, OperationState &state) {
  return parser.emitError(parser.getNameLoc())
         << explainRefusal(state.name.getStringRef());
}

namespace {
template <const StringLiteral &kName>
struct StandIn : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StandIn)

  explicit StandIn(MLIRContext *context)
      : Dialect(kName, context, TypeID::get<StandIn>()) {
    allowUnknownOperations();
    allowUnknownTypes();
  }
  static StringRef getDialectNamespace() { return kName; }

  Attribute parseAttribute(DialectAsmParser &parser, Type type) const override {
    return OpaqueAttr::get(StringAttr::get(getContext(), kName),
                           parser.getFullSymbolSpec(),
                           type ? type : NoneType::get(getContext()));
  }

  std::optional<ParseOpHook>
  getParseOperationHook(StringRef name) const override {
    return ParseOpHook(
        *StringSwitch<decltype(&refuse)>(name)
             .Case("sdy.mesh", parseMesh)
             .Cases({"sdy.reshard", "sdy.sharding_constraint"}, parseConstraint)
             .Cases({"tm_tensor.scan", "tm_tensor.scatter"}, parseTorchOp)
             .Case("tm_tensor.yield", parseYield)
             .Default(refuse));
  }
};

constexpr StringLiteral kChlo = "chlo", kShardy = "sdy",
                        kStableHlo = "stablehlo", kTorch = "tm_tensor";
} // namespace

void attn::registerStandInDialects(DialectRegistry &registry) {
  registry.insert<StandIn<kChlo>, StandIn<kShardy>, StandIn<kStableHlo>,
                  StandIn<kTorch>>();
}
