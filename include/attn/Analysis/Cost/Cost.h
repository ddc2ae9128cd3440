//===- Cost.h - What a partitioned program costs a rank -------------------===//
//
// The cost model runs the program on numbers: it computes index sets and
// shapes, follows loops, and moves no data. So it has no formula for any
// strategy, and cannot disagree with the code that the partitioner writes.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_ANALYSIS_COST_COST_H
#define ATTN_ANALYSIS_COST_COST_H

#include "attn/Dialect/Attn/IR/Documents.h"
#include "attn/Dialect/Attn/IR/Mesh.h"

#include <memory>

namespace mlir::attn {

struct RankCost {
  /// Adds what comes later. Memory is a maximum, not a sum.
  void append(const RankCost &later, double times = 1) {
    bytesReceived += later.bytesReceived * times;
    for (auto [own, bytes] : llvm::zip_equal(bytesByKind, later.bytesByKind))
      own += bytes * times;
    flops += later.flops * times;
    peakBytes = std::max(peakBytes, later.peakBytes);
    seconds += later.seconds * times;
  }

  /// Exactly as the runtime counts them. Doubles hold sums that would overflow.
  double bytesReceived = 0;
  /// Of the matrix products, on the pairs that the mask allows. Under a mask
  /// with many steps, such as a dilated one, they are interpolated.
  double flops = 0;
  /// An upper estimate, which takes every message of a collective to be staged.
  double peakBytes = 0;
  /// Modelled from the figures of the mesh, as if no peer were ever late.
  double seconds = 0;
  /// `bytesReceived`, by `ExchangeKind`.
  std::array<double, getMaxEnumValForExchangeKind() + 1> bytesByKind = {};
};

class CostModel {
public:
  /// `program` has no arguments. The memory behind the `excluded` tensors is
  /// left out of the peak.
  CostModel(const Mesh &mesh, const Documents<int64_t> &documents,
            Block &program, ArrayRef<Value> excluded);
  ~CostModel();

  RankCost run(int64_t rank, int64_t microBatch = 0);

  /// How many ops all runs have executed.
  int64_t getEffort() const;

private:
  class Interpreter;
  std::unique_ptr<Interpreter> interpreter;
};

} // namespace mlir::attn

#endif // ATTN_ANALYSIS_COST_COST_H
