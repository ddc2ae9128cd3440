//===- Wording.h - The sentences and tables that the formats share --------===//

#ifndef ATTN_LIB_EXPLAIN_WORDING_H
#define ATTN_LIB_EXPLAIN_WORDING_H

#include "Summary.h"

namespace mlir::attn {

/// \name Sentences, in Sentences.cpp
/// @{
std::string describeMesh(const Mesh &mesh);
/// Why the first candidate was chosen.
std::string describeReason(const Mesh &mesh, const OpExplanation &op);

std::string describePipeline(const PipelineExplanation &pipeline);

struct Fact {
  StringRef label;
  std::string text;
};
SmallVector<Fact> listFacts(const Mesh &mesh, const Repeats &repeats);
/// The arguments that the ops read, or an empty string.
std::string describeArguments(const Repeats &repeats);
/// Each of those that differ, with its location.
SmallVector<std::string, 0> listRemarks(const Explanation &explanation);

/// How to read the figures.
SmallVector<StringRef> listNotes(const Explanation &explanation);
/// @}

struct Table {
  /// The first columns hold words, and the others figures.
  size_t wordColumns;
  /// The header comes first.
  SmallVector<SmallVector<std::string, 0>, 0> rows;
};

/// A column of the tables of costs.
struct Figure {
  StringRef title;
  double RankCost::*member;
  std::string (*spell)(double);
};

/// \name Tables, in Tables.cpp
/// @{
/// The modelled time is the last.
ArrayRef<Figure> getFigures();
Table tabulateTensors(const OpExplanation &op);
Table tabulateCandidates(const OpExplanation &op);
/// A row for each of a few ranks, or the range of many.
Table tabulateRanks(const Mesh &mesh, RankCosts ranks);
Table tabulateTraffic(ArrayRef<Traffic> traffic);
/// A row for each of those that take the longest.
Table tabulateRepeats(ArrayRef<Repeats> all);
Table tabulateStages(const PipelineExplanation &pipeline);
/// @}

} // namespace mlir::attn

#endif // ATTN_LIB_EXPLAIN_WORDING_H
