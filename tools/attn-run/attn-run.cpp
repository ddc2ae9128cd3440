//===- attn-run.cpp - Runs a program on .npy files ------------------------===//

#include "Conversion.h"
#include "Loader.h"
#include "OutputFiles.h"
#include "Profiler.h"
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

static void profile(Job &job, const Options &options,
                    const LoadedProgram &program, const Profiler &profiler) {
  require(options.outputs.empty() && options.statistics.empty() &&
              options.repeat == 1 && !options.usesMpi,
          "a profile is of one call in one process and computes no results, so "
          "it takes no --output, --stats, --repeat or --mpi");
  int64_t ranks = program.getRankCount();
  require(std::ssize(program.gpus) >= ranks, options.file,
          ": a profile needs a GPU for each rank; give attn-gpu-sim --devices=",
          ranks);
  Inputs inputs = Inputs::read(program.main, options, /*isProfiled=*/true);
  // Counting one rank may keep the others waiting. No limit at all would remove
  // the launches that watch the waits.
  Seconds timeout = options.timeout.value_or(std::chrono::hours(24));
  check(attn_communicator_set_timeout(nullptr, timeout.count()));
  blame(options.file, [&] {
    profiler.stop();
    Team team(ranks, {program.gpus.begin(), program.gpus.begin() + ranks});
    ShardedCall call(job, team, program.main, std::move(inputs));
    // Ranks meet in their first call, which later ones do not repeat.
    if (ranks > 1)
      call.execute();
    profiler.start();
    call.execute();
    profiler.stop();
    team.close();
  });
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
  std::vector<std::string> sources;
  for (const Options::Input &input : options.inputs)
    if (!input.isShape)
      sources.push_back(input.text);
  sources.push_back(options.file);
  OutputFiles outputs(sources, isGenerated);
  for (const std::string &name : names)
    requireNo(outputs.add(name));

  job.requireSame(concat(options.repeat), "--repeat");
  LoadedProgram program = loadProgram(job, options);
  blame(options.file, [&] { job.checkRankCount(program.getRankCount()); });
  if (auto profiler = program.gpus.empty() ? std::nullopt : Profiler::find())
    return profile(job, options, program, *profiler);
  Inputs inputs = Inputs::read(program.main, options, /*isProfiled=*/false);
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
