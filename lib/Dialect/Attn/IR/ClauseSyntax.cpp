//===- ClauseSyntax.cpp - The clauses and regions of attention ------------===//

#include "Syntax.h"

using namespace mlir;
using namespace mlir::attn;

static constexpr StringLiteral kBodyNames[] = {"score", "where"};

namespace {
/// The neighbouring rows of the table that one keyword introduces.
using Keyword = ArrayRef<ClauseInfo>;

struct ParsedClause {
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
};
} // namespace

static SmallVector<Keyword> getKeywords() {
  SmallVector<Keyword> keywords;
  for (ArrayRef<ClauseInfo> rest = getClauseTable(); !rest.empty();
       rest = rest.drop_front(keywords.back().size()))
    keywords.push_back(rest.take_while([&](const ClauseInfo &info) {
      return info.keyword == rest.front().keyword;
    }));
  return keywords;
}

static ParseResult parseClause(OpAsmParser &parser, SMLoc loc, Keyword keyword,
                               ParsedClause &clause) {
  const ClauseInfo &first = keyword.front();
  if (!clause.operands.empty())
    return parser.emitError(loc) << "'" << first.keyword << "' is given twice";
  if (parser.parseLParen() || parser.parseOperandList(clause.operands))
    return failure();
  if (first.element == ClauseInfo::NoTensor)
    clause.types.push_back(VariantType::get(parser.getContext()));
  else if (parser.parseColonTypeList(clause.types))
    return failure();
  size_t expected =
      first.has(ClauseInfo::Repeats) ? clause.types.size() : keyword.size();
  if (clause.operands.size() != expected || clause.types.size() != expected)
    return parser.emitError(loc)
           << "'" << first.keyword << "' expects " << expected
           << " of operands and of types, but got " << clause.operands.size()
           << " and " << clause.types.size();
  return parser.parseRParen();
}

ParseResult
attn::parseClauses(OpAsmParser &parser,
                   SmallVectorImpl<OpAsmParser::UnresolvedOperand> &operands,
                   SmallVectorImpl<Type> &types, ArrayAttr &names) {
  SmallVector<Keyword> keywords = getKeywords();
  SmallVector<ParsedClause, 0> clauses(keywords.size());
  while (true) {
    SMLoc loc = parser.getCurrentLocation();
    Keyword *keyword = llvm::find_if(keywords, [&](Keyword each) {
      return succeeded(parser.parseOptionalKeyword(each.front().keyword));
    });
    if (keyword == keywords.end())
      break;
    if (parseClause(parser, loc, *keyword, clauses[keyword - keywords.begin()]))
      return failure();
  }

  SmallVector<StringRef> named;
  for (auto [keyword, clause] : llvm::zip_equal(keywords, clauses)) {
    operands.append(clause.operands);
    types.append(clause.types);
    for (size_t index : llvm::seq(clause.operands.size()))
      if (keyword.front().clause != Clause::DLse)
        named.push_back(keyword[std::min(index, keyword.size() - 1)].name);
  }
  if (!named.empty())
    names = parser.getBuilder().getStrArrayAttr(named);
  return success();
}

void attn::printClauses(OpAsmPrinter &printer, Operation *, ValueRange operands,
                        TypeRange, ArrayAttr names) {
  Clauses clauses(operands, names);
  for (Keyword keyword : getKeywords()) {
    const ClauseInfo &first = keyword.front();
    SmallVector<Value> values;
    for (auto [kind, value] : llvm::zip_equal(clauses.getKinds(), operands))
      if (getInfo(kind).keyword == first.keyword)
        values.push_back(value);
    if (values.empty())
      continue;
    printer << ' ' << first.keyword << '(' << values;
    if (first.element != ClauseInfo::NoTensor)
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
