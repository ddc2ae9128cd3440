//===- ShardedCall.h - Calling a function on whole tensors ------*- C++ -*-===//

#ifndef ATTN_RUN_SHARDEDCALL_H
#define ATTN_RUN_SHARDEDCALL_H

#include "Inputs.h"
#include "Team.h"

namespace attn::run {

class ShardedCall {
public:
  /// Gives each rank its part of the arguments, and room for the results.
  ShardedCall(Job &job, Team &team, const attn_function *function,
              Inputs inputs);

  /// Returns the seconds from the first start to the last end of a rank in this
  /// process.
  double execute();

  /// These two return nothing in all processes but the first.
  std::vector<Tensor> joinResults() const;
  /// Returns each rank's statistics for the latest execution.
  std::vector<attn_statistics> getStatistics() const;

private:
  /// Each has one entry for every argument, then for every result.
  struct Shards {
    std::vector<attn_part_info> parts;
    std::vector<attn_buffer> buffers;
  };

  attn_part_info getPart(int64_t tensor, int64_t rank) const;
  void upload(int64_t rank, int64_t argument, const Tensor &whole);
  std::string download(int64_t rank, int64_t tensor) const;

  Job &job;
  Team &team;
  const attn_function *function;
  attn_function_info info;
  std::vector<int64_t> extents;
  std::vector<Shards> ranks; ///< Empty for those of other processes.
  /// The arguments that are updated in place, for a repeat to start from.
  std::vector<std::pair<int64_t, Tensor>> overwritten;
  bool hasRun = false;
};

} // namespace attn::run

#endif // ATTN_RUN_SHARDEDCALL_H
