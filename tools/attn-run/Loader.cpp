//===- Loader.cpp - From a file to a function and its devices -------------===//

#include "Loader.h"
#include "Compilation.h"

#include <filesystem>
#include <fstream>
#include <iostream>

namespace fs = std::filesystem;

namespace attn::run {

static std::vector<int> findUsableGpus() {
  int count = 0;
  check(attn_gpu_count(&count));
  std::vector<int> gpus;
  for (int gpu = 0; gpu < count; ++gpu)
    if (ask<attn_gpu_info>(attn_gpu_describe, gpu).is_usable)
      gpus.push_back(gpu);
  require(!gpus.empty(), "found no GPU of sm_80 or later");
  return gpus;
}

namespace {
/// The kinds of device that a program may run on.
struct Choice {
  static Choice ofTargets(const std::string &targets) {
    Choice choice = {};
    std::istringstream list(targets);
    for (std::string target; std::getline(list, target, ',');) {
      bool isGpu = target == "cuda" || target.starts_with("sm_");
      require(isGpu || target.starts_with("cpu"), "unknown target '", target,
              "'");
      (isGpu ? choice.gpu : choice.cpu) = true;
    }
    return choice;
  }

  static Choice ofFunction(const attn_function *function) {
    int64_t kinds =
        ask<attn_function_info>(attn_function_describe, function).device_kinds;
    return {bool(kinds & 1 << ATTN_DEVICE_CPU),
            bool(kinds & 1 << ATTN_DEVICE_CUDA)};
  }

  bool cpu, gpu;
};
} // namespace

/// Prefers GPUs. The first process says what it chose, unless the user left no
/// choice.
static std::vector<int> chooseGpus(Job &job, Choice choice,
                                   bool isUsersChoice) {
  std::vector<int> gpus;
  std::string reason;
  try {
    if (choice.gpu)
      gpus = findUsableGpus();
  } catch (const Error &error) {
    if (!choice.cpu)
      throw;
    reason = concat(" (", error.what(), ")");
  }
  job.requireSame(gpus.empty() ? "the CPU" : "a GPU", "the device");
  if (job.getProcess() != 0 || (isUsersChoice && choice.cpu != choice.gpu))
    return gpus;

  std::string names;
  for (int gpu : gpus)
    names += concat(names.empty() ? "" : ", ",
                    ask<attn_gpu_info>(attn_gpu_describe, gpu).name);
  // One write, or another rank's error could land inside the line.
  std::cerr << concat(
      "attn-run: running on ",
      gpus.empty() ? "the CPU" + reason : "the GPU (" + names + ")", "\n");
  return gpus;
}

static bool isElf(const std::string &file) {
  // Looking into a pipe would take bytes away from the compiler.
  if (!fs::is_regular_file(file))
    return false;
  char start[4] = {};
  std::ifstream(file, std::ios::binary).read(start, sizeof(start));
  return std::string_view(start, sizeof(start)) == "\177ELF";
}

static void compareFiles(Job &job, const std::string &file) {
  if (job.usesMpi())
    job.requireSame(fs::is_other(file) || fs::is_directory(file)
                        ? "no regular file"
                        : nameChecksum(readFile(file)),
                    "the program (its mesh, types or ops)");
}

LoadedProgram loadProgram(Job &job, const Options &options) {
  blame(options.file, [&] { compareFiles(job, options.file); });
  LoadedProgram loaded = {};
  bool isCompiled = isElf(options.file), hasTargets = !options.targets.empty();
  if (isCompiled)
    loaded.library = openLibrary(options.file);

  blame(options.file, [&] {
    auto findMain = [&] {
      check(attn_program_find_function(
          attn_library_program(loaded.library.get()), "main", &loaded.main));
    };
    if (isCompiled)
      findMain();
    loaded.gpus = chooseGpus(job,
                             hasTargets   ? Choice::ofTargets(options.targets)
                             : isCompiled ? Choice::ofFunction(loaded.main)
                                          : Choice{true, true},
                             hasTargets);
    if (isCompiled)
      return;
    loaded.library = compile(job, options.file,
                             hasTargets            ? options.targets
                             : loaded.gpus.empty() ? "cpu"
                                                   : "cuda");
    findMain();
  });
  return loaded;
}

} // namespace attn::run
