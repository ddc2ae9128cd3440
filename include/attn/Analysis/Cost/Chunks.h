//===- Chunks.h - When collectives run in chunks --------------------------===//
//
// `-attn-pipeline-collectives` cuts them so, and the cost model expects it.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_ANALYSIS_COST_CHUNKS_H
#define ATTN_ANALYSIS_COST_CHUNKS_H

#include <cstdint>

namespace mlir::attn {

/// The first and the last chunk, whose transfers nothing hides, are at least
/// one in so many of the whole.
constexpr int64_t kMaxChunks = 8;

/// Below this size of what is exchanged, a transfer is over in about the time
/// that the launches of its chunks would take.
constexpr int64_t kLeastPipelinedBytes = 16 << 20;

} // namespace mlir::attn

#endif // ATTN_ANALYSIS_COST_CHUNKS_H
