//===- Syntax.cpp - Parsers and printers ----------------------------------===//

#include "Syntax.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::attn;

using Delimiter = AsmParser::Delimiter;

static ParseResult parseAxis(AsmParser &parser,
                             SmallVectorImpl<StringAttr> &axes) {
  std::string name;
  if (parser.parseKeywordOrString(&name))
    return failure();
  axes.push_back(StringAttr::get(parser.getContext(), name));
  return success();
}

//===----------------------------------------------------------------------===//
// Meshes
//===----------------------------------------------------------------------===//

ParseResult attn::parseMeshAxes(AsmParser &parser, ArrayAttr &names,
                                DenseI64ArrayAttr &sizes) {
  SmallVector<StringAttr> axes;
  SmallVector<int64_t> values;
  if (parser.parseCommaSeparatedList(Delimiter::LessGreater, [&] {
        return failure(parseAxis(parser, axes) || parser.parseEqual() ||
                       parser.parseInteger(values.emplace_back()));
      }))
    return failure();
  names = parser.getBuilder().getArrayAttr(llvm::to_vector_of<Attribute>(axes));
  sizes = parser.getBuilder().getDenseI64ArrayAttr(values);
  return success();
}

void attn::printMeshAxes(AsmPrinter &printer, Operation *, ArrayAttr names,
                         DenseI64ArrayAttr sizes) {
  printer << '<';
  llvm::interleaveComma(llvm::seq(names.size()), printer, [&](size_t axis) {
    printer.printKeywordOrString(cast<StringAttr>(names[axis]));
    printer << " = " << sizes[axis];
  });
  printer << '>';
}

//===----------------------------------------------------------------------===//
// Shardings
//===----------------------------------------------------------------------===//

ParseResult attn::parseSplit(AsmParser &parser, SplitAttr &split) {
  SMLoc start = parser.getCurrentLocation();
  if (succeeded(parser.parseOptionalQuestion())) {
    split = SplitAttr::getOpen(parser.getContext());
    return success();
  }

  SmallVector<StringAttr> axes;
  if (parser.parseCommaSeparatedList(Delimiter::Braces,
                                     [&] { return parseAxis(parser, axes); }))
    return failure();

  if (succeeded(parser.parseOptionalKeyword("weights"))) {
    SmallVector<int64_t> weights;
    if (parser.parseCommaSeparatedList(Delimiter::Square, [&] {
          return parser.parseInteger(weights.emplace_back());
        }))
      return failure();
    split = SplitAttr::getWeighted([&] { return parser.emitError(start); },
                                   parser.getContext(), axes, weights);
    return success(split != nullptr);
  }

  Layout layout = Layout::Contiguous;
  int64_t block = 1;
  if (succeeded(parser.parseOptionalKeyword("zigzag"))) {
    layout = Layout::Zigzag;
  } else if (succeeded(parser.parseOptionalKeyword("balanced"))) {
    layout = Layout::Balanced;
  } else if (succeeded(parser.parseOptionalKeyword("striped"))) {
    layout = Layout::Striped;
    OptionalParseResult parsed = parser.parseOptionalInteger(block);
    if (parsed.has_value() && failed(*parsed))
      return failure();
  }
  split = parser.getChecked<SplitAttr>(start, parser.getContext(),
                                       ArrayRef<StringAttr>(axes), layout,
                                       block, ArrayRef<int64_t>());
  return success(split != nullptr);
}

static void printBareSplit(AsmPrinter &printer, SplitAttr split) {
  if (split.isOpen()) {
    printer << '?';
    return;
  }
  printer << '{';
  llvm::interleaveComma(split.getAxes(), printer, [&](StringAttr axis) {
    printer.printKeywordOrString(axis);
  });
  printer << '}';
  if (split.getLayout() != Layout::Contiguous)
    printer << ' ' << stringifyLayout(split.getLayout());
  if (split.getBlock() != 1)
    printer << ' ' << split.getBlock();
  if (split.getLayout() == Layout::Weighted)
    printer << " [" << ArrayRef(split.getWeights()) << ']';
}

void attn::printSplit(AsmPrinter &printer, Operation *, SplitAttr split) {
  printBareSplit(printer, split);
}

Attribute SplitAttr::parse(AsmParser &parser, Type) {
  SplitAttr split;
  if (parser.parseLess() || parseSplit(parser, split) || parser.parseGreater())
    return {};
  return split;
}

void SplitAttr::print(AsmPrinter &printer) const {
  printer << '<';
  printBareSplit(printer, *this);
  printer << '>';
}

/// `pp = 1`
static ParseResult parseBareStage(AsmParser &parser, StageAttr &stage) {
  SmallVector<StringAttr> axis;
  int64_t index = 0;
  if (parseAxis(parser, axis) || parser.parseEqual() ||
      parser.parseInteger(index))
    return failure();
  stage = StageAttr::get(parser.getContext(), axis.front(), index);
  return success();
}

static void printBareStage(AsmPrinter &printer, StageAttr stage) {
  printer.printKeywordOrString(stage.getAxis());
  printer << " = " << stage.getIndex();
}

ParseResult attn::parseStage(AsmParser &parser, StageAttr &stage) {
  return failure(parser.parseLBrace() || parseBareStage(parser, stage) ||
                 parser.parseRBrace());
}

void attn::printStage(AsmPrinter &printer, Operation *, StageAttr stage) {
  printer << '{';
  printBareStage(printer, stage);
  printer << '}';
}

Attribute StageAttr::parse(AsmParser &parser, Type) {
  StageAttr stage;
  if (parser.parseLess() || parseBareStage(parser, stage) ||
      parser.parseGreater())
    return {};
  return stage;
}

void StageAttr::print(AsmPrinter &printer) const {
  printer << '<';
  printBareStage(printer, *this);
  printer << '>';
}

Attribute ShardingAttr::parse(AsmParser &parser, Type) {
  SMLoc start = parser.getCurrentLocation();
  StringAttr mesh;
  SmallVector<SplitAttr> splits;
  StageAttr stage;
  auto parseEntry = [&]() -> ParseResult {
    if (parseSplit(parser, splits.emplace_back()))
      return failure();
    SMLoc loc = parser.getCurrentLocation();
    StringRef word;
    if (succeeded(parser.parseOptionalKeyword(&word)))
      return parser.emitError(loc)
             << "unknown layout '" << word
             << "'; expected zigzag, striped or weights, after the axes";
    return success();
  };
  if (parser.parseLess() || parser.parseSymbolName(mesh) ||
      parser.parseComma() ||
      parser.parseCommaSeparatedList(Delimiter::Square, parseEntry) ||
      (succeeded(parser.parseOptionalKeyword("on")) &&
       parseStage(parser, stage)) ||
      parser.parseGreater())
    return {};
  return parser.getChecked<ShardingAttr>(start, parser.getContext(),
                                         FlatSymbolRefAttr::get(mesh),
                                         ArrayRef<SplitAttr>(splits), stage);
}

void ShardingAttr::print(AsmPrinter &printer) const {
  printer << '<' << getMesh() << ", [";
  llvm::interleaveComma(getSplits(), printer, [&](SplitAttr split) {
    printBareSplit(printer, split);
  });
  printer << ']';
  if (getStage()) {
    printer << " on ";
    printStage(printer, /*op=*/nullptr, getStage());
  }
  printer << '>';
}

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

static ParseResult parsePair(AsmParser &parser, int64_t &first,
                             int64_t &second) {
  return failure(parser.parseLSquare() || parser.parseInteger(first) ||
                 parser.parseComma() || parser.parseInteger(second) ||
                 parser.parseRSquare());
}

Attribute MaskAttr::parse(AsmParser &parser, Type) {
  SMLoc start = parser.getCurrentLocation();
  int64_t left = kOpen, right = kOpen;
  SmallVector<Branch> branches;
  llvm::StringSet<> words;
  auto parseBranch = [&] {
    Branch &branch = branches.emplace_back();
    return parsePair(parser, branch.segment, branch.rate);
  };
  auto parseCondition = [&]() -> ParseResult {
    SMLoc loc = parser.getCurrentLocation();
    StringRef word;
    if (parser.parseKeyword(&word))
      return failure();
    bool isNew = words.insert(word).second;
    if (llvm::is_contained({"causal", "bottom_right", "torchscale_offsets"},
                           word))
      return success();
    if (!isNew)
      return parser.emitError(loc) << "'" << word << "' is given twice";
    if (word == "window")
      return failure(parser.parseEqual() || parsePair(parser, left, right));
    if (word == "dilated")
      return failure(parser.parseEqual() || parser.parseLSquare() ||
                     parser.parseCommaSeparatedList(parseBranch) ||
                     parser.parseRSquare());
    return parser.emitError(loc) << "unknown mask '" << word
                                 << "'; expected causal, bottom_right, window, "
                                    "dilated or torchscale_offsets";
  };
  if (parser.parseCommaSeparatedList(Delimiter::LessGreater, parseCondition))
    return {};
  return parser.getChecked<MaskAttr>(
      start, parser.getContext(), words.contains("causal"),
      words.contains("bottom_right"), left, right, ArrayRef<Branch>(branches),
      words.contains("torchscale_offsets"));
}

void MaskAttr::print(AsmPrinter &printer) const {
  auto formatPair = [](int64_t first, int64_t second) {
    return llvm::formatv("[{0}, {1}]", first, second).str();
  };
  SmallVector<std::string> words, branches;
  if (getCausal())
    words.emplace_back("causal");
  if (getBottomRight())
    words.emplace_back("bottom_right");
  if (getLeft() != kOpen || getRight() != kOpen)
    words.push_back("window = " + formatPair(getLeft(), getRight()));
  for (Branch branch : getBranches())
    branches.push_back(formatPair(branch.segment, branch.rate));
  if (isDilated())
    words.push_back("dilated = [" + llvm::join(branches, ", ") + "]");
  if (getTorchscaleOffsets())
    words.emplace_back("torchscale_offsets");
  printer << '<' << llvm::join(words, ", ") << '>';
}

Attribute LinkAttr::parse(AsmParser &parser, Type) {
  SMLoc start = parser.getCurrentLocation();
  StringRef word;
  if (parser.parseLess() || parser.parseKeyword(&word))
    return {};
  if (LinkAttr named = getNamed(parser.getContext(), word))
    return parser.parseGreater() ? nullptr : named;
  if (word != "bandwidth") {
    parser.emitError(start) << "unknown link '" << word
                            << "'; expected nvlink, pcie, network or "
                               "'bandwidth = 25.0e9, latency = 1.0e-5'";
    return {};
  }
  double bandwidth = 0, latency = 0;
  if (parser.parseEqual() || parser.parseFloat(bandwidth) ||
      (succeeded(parser.parseOptionalComma()) &&
       (parser.parseKeyword("latency") || parser.parseEqual() ||
        parser.parseFloat(latency))) ||
      parser.parseGreater())
    return {};
  Builder &builder = parser.getBuilder();
  return parser.getChecked<LinkAttr>(start, parser.getContext(),
                                     builder.getF64FloatAttr(bandwidth),
                                     builder.getF64FloatAttr(latency));
}

void LinkAttr::print(AsmPrinter &printer) const {
  printer << "<bandwidth = " << getBandwidth().getValue()
          << ", latency = " << getLatency().getValue() << '>';
}

Attribute StrategyAttr::parse(AsmParser &parser, Type) {
  SMLoc start = parser.getCurrentLocation();
  SmallVector<StringAttr> axes;
  SmallVector<Strategy> strategies;
  auto parseEntry = [&]() -> ParseResult {
    SMLoc loc = parser.getCurrentLocation();
    std::string word;
    if (parser.parseKeywordOrString(&word))
      return failure();
    if (succeeded(parser.parseOptionalEqual())) {
      axes.push_back(StringAttr::get(parser.getContext(), word));
      loc = parser.getCurrentLocation();
      if (parser.parseKeywordOrString(&word))
        return failure();
    }
    std::optional<Strategy> strategy = symbolizeStrategy(word);
    if (!strategy)
      return parser.emitError(loc)
             << "unknown strategy '" << word
             << "'; expected auto, all_gather, ring, all_to_all or split_kv";
    strategies.push_back(*strategy);
    return success();
  };
  if (parser.parseCommaSeparatedList(Delimiter::LessGreater, parseEntry))
    return {};
  return parser.getChecked<StrategyAttr>(start, parser.getContext(),
                                         ArrayRef<StringAttr>(axes),
                                         ArrayRef<Strategy>(strategies));
}

void StrategyAttr::print(AsmPrinter &printer) const {
  printer << '<';
  llvm::interleaveComma(llvm::seq(getStrategies().size()), printer,
                        [&](size_t entry) {
                          if (!getAxes().empty()) {
                            printer.printKeywordOrString(getAxes()[entry]);
                            printer << " = ";
                          }
                          printer << stringifyStrategy(getStrategies()[entry]);
                        });
  printer << '>';
}
