//===- Derivative.h - The slope of a score region -------------------------===//

#ifndef ATTN_ANALYSIS_SCALAR_DERIVATIVE_H
#define ATTN_ANALYSIS_SCALAR_DERIVATIVE_H

#include "mlir/IR/Region.h"

namespace mlir::attn {

/// Gives a region that takes the arguments of `score`, and yields its result
/// and the derivative of that by the first argument; or null if the derivative
/// is always 1. Fails with an error at an op that has none.
FailureOr<std::unique_ptr<Region>> differentiate(Block &score);

/// Gives a region that takes the arguments of `score`. For each read of the
/// capture `argument` in turn, it yields the result's derivative by what is
/// read, and then the indices.
FailureOr<std::unique_ptr<Region>> differentiateByReads(Block &score,
                                                        BlockArgument argument);

} // namespace mlir::attn

#endif // ATTN_ANALYSIS_SCALAR_DERIVATIVE_H
