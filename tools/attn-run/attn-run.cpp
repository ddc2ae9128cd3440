//===- attn-run.cpp - Runs a program on .npy files ------------------------===//

#include "Conversion.h"
#include "Loader.h"
#include "OutputFiles.h"
#include "ShardedCall.h"
#include "Statistics.h"

#include <algorithm>
#include <csignal>
#include <iostream>

using namespace attn::run;

/// Returns what writes each result, and then the statistics.
static std::vector<OutputFiles::Writer>
execute(Job &job, const LoadedProgram &program, Inputs inputs, int repeat) {
  Team team = job.usesMpi() ? Team(program.gpus.empty() ? ATTN_DEVICE_CPU
                                                        : ATTN_DEVICE_CUDA)
                            : Team(program.getRankCount(), program.gpus);
  ShardedCall call(job, team, program.main, std::move(inputs));
  std::vector<double> seconds(repeat);
  job.awaitAll("starting @main");
  std::ranges::generate(seconds, [&] { return call.execute(); });
  job.keepLargest(seconds, "finishing @main");

  std::vector<OutputFiles::Writer> writers;
  for (Tensor &result : call.joinResults())
    writers.emplace_back([array = toArray(std::move(result))](auto &stream) {
      writeNpy(stream, array);
    });
  writers.emplace_back([seconds, ranks = call.getStatistics()](auto &stream) {
    writeStatistics(stream, seconds, ranks);
  });
  job.awaitAll("joining the results");
  auto deadline = job.limit("waiting for all ranks to disconnect");
  team.close();
  return writers;
}

static void run(Job &job, const Options &options) {
  Seconds timeout =
      options.timeout ? *options.timeout : getEnvironmentTimeout();
  if (options.usesMpi)
    job.join(timeout);
  std::vector<std::string> names = options.outputs;
  if (!options.statistics.empty())
    names.push_back(options.statistics);
  if (job.getProcess() != 0)
    names.clear();
  OutputFiles outputs(names);

  job.requireSame(concat(options.repeat), "--repeat");
  LoadedProgram program = loadProgram(job, options);
  blame(options.file, [&] { job.checkRankCount(program.getRankCount()); });
  Inputs inputs = Inputs::read(program.main, options);
  inputs.compare(job, options);

  // Threads on the CPU cannot get lost, but one may compute for very long.
  bool mayWait = !options.timeout && !options.usesMpi && program.gpus.empty();
  check(attn_communicator_set_timeout(nullptr, mayWait ? 0 : timeout.count()));
  auto writers = blame(options.file, [&] {
    return execute(job, program, std::move(inputs), options.repeat);
  });
  // No file is written while a rank may still fail.
  job.finish();
  outputs.commit(writers);
}

int main(int argc, char **argv) {
  // A failed write is then an error like any other, which cleans up.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  Job job;
  try {
    Options options = Options::parse({argv + 1, argv + argc});
    if (options.wantsHelp)
      std::cout << usage;
    else
      run(job, options);
    return 0;
  } catch (...) {
    job.fail(Error::current().what());
    return 1;
  }
}
