//===- ClauseSyntax.cpp - The clauses and regions of attention ------------===//

#include "Syntax.h"

using namespace mlir;
using namespace mlir::attn;

namespace {
/// What one keyword introduces. Its operands are `first` and, for segments,
/// the clause after that.
struct Keyword {
  StringLiteral word;
  Clause first;
  /// 0 for any number.
  size_t count;

  Clause getKind(size_t index) const {
    return count == 2 && index == 1 ? Clause::KeySegments : first;
  }
};

struct ParsedClause {
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
};
} // namespace

static constexpr Keyword kKeywords[] = {{"dlse", Clause::DLse, 1},
                                        {"bias", Clause::Bias, 1},
                                        {"allow", Clause::Allow, 1},
                                        {"segments", Clause::QuerySegments, 2},
                                        {"key_lengths", Clause::KeyLengths, 1},
                                        {"sinks", Clause::Sinks, 1},
                                        {"seed", Clause::Seed, 1},
                                        {"weight_sums", Clause::WeightSums, 1},
                                        {"captures", Clause::Capture, 0},
                                        {"variant", Clause::Variant, 1}};

static constexpr StringLiteral kBodyNames[] = {"score", "where"};

static ParseResult parseClause(OpAsmParser &parser, SMLoc loc,
                               const Keyword &keyword, ParsedClause &clause) {
  if (!clause.operands.empty())
    return parser.emitError(loc) << "'" << keyword.word << "' is given twice";
  if (parser.parseLParen() || parser.parseOperandList(clause.operands))
    return failure();
  if (keyword.first == Clause::Variant)
    clause.types.push_back(VariantType::get(parser.getContext()));
  else if (parser.parseColonTypeList(clause.types))
    return failure();
  size_t expected = keyword.count ? keyword.count : clause.types.size();
  if (clause.operands.size() != expected || clause.types.size() != expected)
    return parser.emitError(loc)
           << "'" << keyword.word << "' expects " << expected
           << " of operands and of types, but got " << clause.operands.size()
           << " and " << clause.types.size();
  return parser.parseRParen();
}

ParseResult
attn::parseClauses(OpAsmParser &parser,
                   SmallVectorImpl<OpAsmParser::UnresolvedOperand> &operands,
                   SmallVectorImpl<Type> &types, ArrayAttr &names) {
  ParsedClause clauses[std::size(kKeywords)];
  while (true) {
    SMLoc loc = parser.getCurrentLocation();
    const Keyword *keyword = llvm::find_if(kKeywords, [&](const Keyword &each) {
      return succeeded(parser.parseOptionalKeyword(each.word));
    });
    if (keyword == std::end(kKeywords))
      break;
    if (parseClause(parser, loc, *keyword, clauses[keyword - kKeywords]))
      return failure();
  }

  SmallVector<StringRef> named;
  for (auto [keyword, clause] : llvm::zip_equal(kKeywords, clauses)) {
    operands.append(clause.operands);
    types.append(clause.types);
    for (size_t index : llvm::seq(clause.operands.size()))
      if (keyword.first != Clause::DLse)
        named.push_back(getName(keyword.getKind(index)));
  }
  if (!named.empty())
    names = parser.getBuilder().getStrArrayAttr(named);
  return success();
}

void attn::printClauses(OpAsmPrinter &printer, Operation *, ValueRange operands,
                        TypeRange, ArrayAttr names) {
  Clauses clauses(operands, names);
  for (const Keyword &keyword : kKeywords) {
    SmallVector<Value> values;
    for (auto [kind, value] : llvm::zip_equal(clauses.getKinds(), operands))
      if (kind == keyword.getKind(values.size()))
        values.push_back(value);
    if (values.empty())
      continue;
    printer << ' ' << keyword.word << '(' << values;
    if (keyword.first != Clause::Variant)
      printer << " : " << ValueRange(values).getTypes();
    printer << ')';
  }
}

ParseResult
attn::parseBodies(OpAsmParser &parser,
                  SmallVectorImpl<std::unique_ptr<Region>> &bodies) {
  SMLoc loc = parser.getCurrentLocation();
  StringRef word;
  while (succeeded(
      parser.parseOptionalKeyword(&word, {kBodyNames[0], kBodyNames[1]}))) {
    while (bodies.size() < std::size(kBodyNames))
      bodies.push_back(std::make_unique<Region>());
    Region &region = *bodies[llvm::find(kBodyNames, word) - kBodyNames];
    if (!region.empty())
      return parser.emitError(loc) << "'" << word << "' is given twice";
    if (parser.parseRegion(region, /*arguments=*/{},
                           /*enableNameShadowing=*/true))
      return failure();
    if (region.empty())
      return parser.emitError(loc) << "'" << word << "' needs a block";
    loc = parser.getCurrentLocation();
  }
  return success();
}

void attn::printBodies(OpAsmPrinter &printer, Operation *,
                       MutableArrayRef<Region> bodies) {
  for (auto [word, region] : llvm::zip(kBodyNames, bodies)) {
    if (region.empty())
      continue;
    printer << ' ' << word << ' ';
    printer.printRegion(region);
  }
}
