//===- Text.cpp - The report for a terminal -------------------------------===//

#include "attn/Explain/Explain.h"

#include "Spelling.h"
#include "Wording.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

using namespace mlir;
using namespace mlir::attn;

constexpr size_t kLineWidth = 100, kIndent = 2, kGap = 2, kLabelWidth = 15;

/// Continues a line that has `margin` columns already.
static void printWrapped(StringRef text, size_t margin, raw_ostream &os) {
  size_t column = margin;
  for (StringRef word : llvm::split(text, ' ')) {
    if (column > margin) {
      bool fits = column + 1 + word.size() <= kLineWidth;
      os << (fits ? " " : "\n" + std::string(margin, ' '));
      column = fits ? column + 1 : margin;
    }
    os << word;
    column += word.size();
  }
  os << '\n';
}

static void printTable(const Table &table, raw_ostream &os) {
  SmallVector<size_t> widths(table.rows.front().size());
  for (ArrayRef<std::string> row : table.rows)
    for (auto [width, cell] : llvm::zip_equal(widths, row))
      width = std::max(width, cell.size());

  os << '\n';
  for (ArrayRef<std::string> row : table.rows) {
    std::string line;
    llvm::raw_string_ostream cells(line);
    for (auto [column, cell] : llvm::enumerate(row)) {
      auto justify =
          column < table.wordColumns ? llvm::left_justify : llvm::right_justify;
      cells << justify(cell, widths[column]) << llvm::indent(kGap);
    }
    os.indent(kIndent) << StringRef(line).rtrim() << '\n';
  }
}

static void printOp(const Mesh &mesh, const Repeats &repeats, raw_ostream &os) {
  const OpExplanation &op = *repeats.front();
  os << '\n'
     << op.name << " in @" << spellName(op.function) << ", at "
     << spellLocation(op.loc) << "\n\n";
  for (const Fact &fact : listFacts(mesh, repeats)) {
    os.indent(kIndent) << llvm::left_justify(fact.label, kLabelWidth);
    printWrapped(fact.text, kIndent + kLabelWidth, os);
  }
  printTable(tabulateTensors(op), os);
  if (op.candidates.size() > 1)
    printTable(tabulateCandidates(op), os);
  printTable(tabulateRanks(mesh, op.ranks), os);
}

static void printOverview(const Mesh &mesh, const FunctionSummary &function,
                          ArrayRef<Repeats> repeats, raw_ostream &os) {
  os << "\nAll of @" << spellName(function.name) << '\n';
  printTable(tabulateRanks(mesh, function.totals), os);
  for (const Table &table :
       {tabulateTraffic(function.listTraffic()), tabulateRepeats(repeats)})
    if (table.rows.size() > 1)
      printTable(table, os);
  if (function.pipeline) {
    os << '\n';
    printWrapped(describePipeline(*function.pipeline), /*margin=*/0, os);
    printTable(tabulateStages(*function.pipeline), os);
  }
}

void attn::printText(const Explanation &explanation, raw_ostream &os) {
  const Mesh &mesh = explanation.mesh;
  os << describeMesh(mesh) << '\n';
  for (StringRef remark : listRemarks(explanation)) {
    os << '\n';
    printWrapped(remark, /*margin=*/0, os);
  }
  for (const FunctionSummary &function : summarize(explanation)) {
    SmallVector<Repeats, 0> repeats = function.findRepeats();
    if (function.needsOverview())
      printOverview(mesh, function, repeats, os);
    for (const Repeats &each : repeats)
      printOp(mesh, each, os);
  }
  os << '\n';
  for (StringRef note : listNotes(explanation))
    printWrapped(note, /*margin=*/0, os);
}
