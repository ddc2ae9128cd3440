//===- attn-run.cpp - Runs a program on .npy files ------------------------===//

#include "Conversion.h"
#include "Loader.h"
#include "OutputFiles.h"
#include "ShardedCall.h"
#include "Signals.h"
#include "Statistics.h"

#include <algorithm>
#include <fstream>
#include <iostream>

using namespace attn::run;
using attn::tools::OutputFiles;

static void requireNo(const attn::tools::Problem &problem) {
  require(!problem, problem.value_or(""));
}

/// Whether `path` holds a result or statistics from an earlier run.
static bool isGenerated(const std::filesystem::path &path) {
  std::string start(512, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return isFromWriteNpy(start) ||
         (start.starts_with(R"({"seconds": )") &&
          start.find(",\n \"ranks\": [") != start.npos);
}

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
  std::vector<std::string> sources = options.inputs;
  sources.push_back(options.file);
  OutputFiles outputs(sources, isGenerated);
  for (const std::string &name : names)
    requireNo(outputs.add(name));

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
  requireNo(outputs.commit(writers));
}

int main(int argc, char **argv) {
  attn::tools::handleSignals();
  Job job;
  try {
    Options options = Options::parse({argv + 1, argv + argc});
    if (!options.answer.empty())
      std::cout << options.answer;
    else
      run(job, options);
    return 0;
  } catch (...) {
    job.fail(Error::current().what());
    return 1;
  }
}
