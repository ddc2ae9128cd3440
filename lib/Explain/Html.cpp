//===- Html.cpp - The report as one page ----------------------------------===//

#include "attn/Explain/Explain.h"

#include "MaskMap.h"
#include "Spelling.h"
#include "Wording.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::attn;
using llvm::formatv;

constexpr size_t kMostBars = 64;

constexpr StringLiteral kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>attnc: what is parallel, and what is sent</title>
<style>
:root { color-scheme: light dark; --page: #fff; --ink: #1c2128; --faint: #59636e; --line: #d5dae0;
        --well: #f2f4f7 }
@media (prefers-color-scheme: dark) {
  :root { --page: #12161c; --ink: #e4e9ef; --faint: #9ba6b2; --line: #363e48; --well: #1e242c }
}
body { max-width: 64rem; margin: 1.5rem auto; padding: 0 1.5rem; font: 14px/1.45 system-ui, sans-serif;
       background: var(--page); color: var(--ink); overflow-wrap: anywhere }
h1 { font-size: 1.35rem } h2 { font-size: 1.1rem }
small, dt, th, figcaption, footer, .scale { color: var(--faint); font-weight: normal }
small { font-size: 14px; margin-left: .5em }
section, footer { border-top: 1px solid var(--line); margin-top: 1.2rem }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .15rem 1.2rem }
dd, figure { margin: 0 }
b { color: var(--ink) }
svg { display: block; width: 100%; margin-top: .25rem; shape-rendering: crispEdges }
svg [style] { fill: oklch(68% .14 var(--hue)) }
.pictures { display: flex; flex-wrap: wrap; gap: 1rem 2.5rem; margin: 1.2rem 0 }
.mask { flex: 0 1 21rem } .mask svg { aspect-ratio: 1; background: var(--well) }
.charts { flex: 1 1 18rem; display: grid; gap: .5rem; align-content: space-between }
.charts svg { height: 4.6rem; border-bottom: 1px solid var(--faint) }
.scale { display: flex; justify-content: space-between; font-size: 12px }
.scale.each span { flex: 1; text-align: center }
.table { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; white-space: nowrap; font-variant-numeric: tabular-nums }
th, td { padding: .15rem 1.6rem .15rem 0; text-align: left; border-bottom: 1px solid var(--line) }
.figure { text-align: right }
</style>
)";

static std::string escape(StringRef text) {
  std::string escaped;
  llvm::raw_string_ostream os(escaped);
  llvm::printHTMLEscaped(text, os);
  return escaped;
}

namespace {
class HtmlPrinter {
public:
  HtmlPrinter(const Mesh &mesh, raw_ostream &os) : mesh(mesh), os(os) {}

  void printFunction(const FunctionSummary &function);

private:
  void printOp(const Repeats &repeats);
  void printOverview(const FunctionSummary &function,
                     ArrayRef<Repeats> repeats);
  void printTable(const Table &table);
  void printMask(const MaskMap &map);
  void printCharts(RankCosts ranks);
  void printChart(const Figure &figure, RankCosts ranks);

  /// Ranks go 7/8 round the colour wheel from blue, so the last is not blue.
  std::string getColor(int64_t rank) const {
    return formatv("style='--hue:{0}'",
                   255 + 360 * rank / (mesh.countRanks() * 8 / 7));
  }

  const Mesh &mesh;
  raw_ostream &os;
  /// The layers of a model share one drawing.
  llvm::StringMap<size_t> drawings;
};
} // namespace

void HtmlPrinter::printTable(const Table &table) {
  os << "<div class='table'><table>\n";
  for (auto [index, row] : llvm::enumerate(table.rows)) {
    os << "<tr>";
    for (auto [column, cell] : llvm::enumerate(row))
      os << formatv("<{0}{1}>{2}</{0}>", index == 0 ? "th" : "td",
                    column < table.wordColumns ? "" : " class='figure'",
                    escape(cell));
    os << "</tr>\n";
  }
  os << "</table></div>\n";
}

void HtmlPrinter::printMask(const MaskMap &map) {
  std::string paths;
  for (const auto &[rank, rectangles] : map.regions) {
    paths += "<path " + getColor(rank) + " d='";
    for (auto [row, column, height, width] : rectangles)
      paths += formatv("M{0} {1}h{2}v{3}h-{2}z", column, row, width, height);
    paths += formatv("'><title>rank {0}</title></path>\n", rank);
  }
  auto [drawing, isNew] = drawings.try_emplace(paths, drawings.size());

  os << "<figure class='mask'><figcaption><b>Mask by rank</b>, for head 0 of "
        "batch entry 0</figcaption>\n"
     << formatv("<svg role='img' aria-label='The mask, coloured by rank' "
                "viewBox='0 0 {0} {1}' preserveAspectRatio='none'>",
                map.columns, map.rows);
  if (isNew)
    os << "<g id='mask" << drawing->second << "'>\n" << paths << "</g>";
  else
    os << "<use href='#mask" << drawing->second << "'/>";
  os << formatv("</svg>\n<div class='scale'><span>&darr; queries: {0}</span>"
                "<span>keys: {1} &rarr;</span></div></figure>\n",
                map.queryCount, map.keyCount);
}

void HtmlPrinter::printChart(const Figure &figure, RankCosts ranks) {
  auto getHighest = [&](RankCosts group) {
    double highest = 0;
    for (const RankCost &cost : llvm::make_second_range(group))
      highest = std::max(highest, cost.*figure.member);
    return highest;
  };
  double top = getHighest(ranks);
  size_t bars = std::min(ranks.size(), kMostBars);
  os << formatv("<figure><figcaption><b>{0}</b> by rank, at most {1}{2}"
                "</figcaption>\n<svg role='img' aria-label='{0} by rank' "
                "viewBox='0 0 {3} 100' preserveAspectRatio='none'>\n",
                figure.title, figure.spell(top),
                bars < ranks.size() ? "; a bar is the highest of several" : "",
                bars);
  for (size_t bar : llvm::seq(bars)) {
    RankCosts group = ranks.take_front((bar + 1) * ranks.size() / bars)
                          .drop_front(bar * ranks.size() / bars);
    int64_t first = group.front().first, last = group.back().first;
    double amount = getHighest(group);
    os << formatv("<path {0} d='M{1}.1 100h.8v-{2:F1}h-.8z'><title>",
                  getColor(first), bar, top == 0 ? 0 : 100 * amount / top)
       << (first == last ? formatv("rank {0}", first).str()
                         : formatv("ranks {0} to {1}", first, last).str())
       << ": " << figure.spell(amount) << "</title></path>\n";
  }

  constexpr size_t kMostLabels = 16;
  bool labelsEach = bars <= kMostLabels;
  os << "</svg><div class='scale" << (labelsEach ? " each" : "") << "'>";
  for (auto [index, entry] : llvm::enumerate(ranks))
    if (labelsEach || index == 0 || index + 1 == ranks.size())
      os << "<span>" << entry.first << "</span>";
  os << "</div></figure>\n";
}

void HtmlPrinter::printCharts(RankCosts ranks) {
  os << "<div class='charts'>\n";
  for (const Figure &figure : getFigures().drop_back())
    printChart(figure, ranks);
  os << "</div>";
}

void HtmlPrinter::printOp(const Repeats &repeats) {
  const OpExplanation &op = *repeats.front();
  os << formatv("<section><h2>{0} <small>in @{1}, at {2}</small></h2>\n<dl>\n",
                op.name, escape(spellName(op.function)),
                escape(spellLocation(op.loc)));
  for (const Fact &fact : listFacts(mesh, repeats))
    os << "<dt>" << fact.label << "</dt><dd>" << escape(fact.text) << "</dd>\n";
  os << "</dl>\n<div class='pictures'>\n";
  // Only a call knows the pairs of a ragged batch or of pages.
  if ((isForward(op) || isBackward(op)) &&
      !llvm::is_contained(op.clauses, Clause::QueryOffsets) &&
      !llvm::is_contained(op.clauses, Clause::Pages))
    printMask(MaskMap(mesh, op));
  printCharts(op.ranks);
  os << "</div>\n";
  if (op.candidates.size() > 1)
    printTable(tabulateCandidates(op));
  printTable(tabulateTensors(op));
  printTable(tabulateRanks(mesh, op.ranks));
  os << "</section>\n";
}

void HtmlPrinter::printFunction(const FunctionSummary &function) {
  SmallVector<Repeats, 0> repeats = function.findRepeats();
  if (function.needsOverview())
    printOverview(function, repeats);
  for (const Repeats &each : repeats)
    printOp(each);
}

void HtmlPrinter::printOverview(const FunctionSummary &function,
                                ArrayRef<Repeats> repeats) {
  os << "<section><h2>All of @" << escape(spellName(function.name))
     << "</h2>\n";
  printCharts(function.totals);
  printTable(tabulateRanks(mesh, function.totals));
  for (const Table &table :
       {tabulateTraffic(function.listTraffic()), tabulateRepeats(repeats)})
    if (table.rows.size() > 1)
      printTable(table);
  if (function.pipeline) {
    os << "<p>" << escape(describePipeline(*function.pipeline)) << "</p>\n";
    printTable(tabulateStages(*function.pipeline));
  }
  os << "</section>\n";
}

void attn::printHtml(const Explanation &explanation, raw_ostream &os) {
  os << kHead << "<h1>What is parallel, and what is sent <small>"
     << escape(describeMesh(explanation.mesh)) << "</small></h1>\n";
  for (StringRef remark : listRemarks(explanation))
    os << "<p>" << escape(remark) << "</p>\n";
  HtmlPrinter printer(explanation.mesh, os);
  for (const FunctionSummary &function : summarize(explanation))
    printer.printFunction(function);
  os << "<footer><p>\n";
  for (StringRef note : listNotes(explanation))
    os << escape(note) << '\n';
  os << "A cell of a mask is coloured if any of its pairs is allowed, for a "
        "rank that computes one of them.\n</p></footer>\n</html>\n";
}
