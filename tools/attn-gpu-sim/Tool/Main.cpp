//===- Main.cpp - Runs a command on simulated GPUs ------------------------===//

#include "Support/Fault.h"
#include "Support/Journal.h"
#include "Support/Settings.h"
#include "Version.h"

#include <charconv>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace attn::sim;

static constexpr const char *usage =
    R"(usage: attn-gpu-sim [OPTIONS] -- COMMAND ...

Runs COMMAND with stand-ins for the CUDA driver, cuBLAS and NCCL.

  --arch=sm_86[,...]    the chips, repeated over the devices (default sm_80)
  --devices=N           the number of GPUs (default: one for each chip named)
  --multiprocessors=N   the number of SMs that each GPU reports (default 4)
  --seed=N              picks the order of warps and blocks (default 0)
  --stats=FILE          writes counts for each kernel as JSON
  --deadlock-seconds=N  how long a wait may see no activity (default 30)
  --help, --version
)";

namespace {
struct Options {
  Settings settings;
  std::string statisticsPath;
  /// Null if the tool is only to print `answer`.
  char **command = nullptr;
  std::string answer = usage;
};
} // namespace

template <typename... Parts>
[[noreturn]] static void stop(const Parts &...parts) {
  throw std::runtime_error(concat(parts...));
}

static unsigned parseNumber(std::string_view option, const std::string &text,
                            unsigned limit = UINT32_MAX, unsigned least = 0) {
  unsigned number = 0;
  const char *last = text.data() + text.size();
  auto [end, error] = std::from_chars(text.data(), last, number);
  if (error != std::errc() || end != last || number < least || number > limit)
    stop(option, " needs a number from ", least, " to ", limit, ", not '", text,
         "'");
  return number;
}

static std::vector<const Chip *> parseChips(const std::string &list) {
  std::vector<const Chip *> chips;
  std::istringstream names(list + ',');
  for (std::string name; std::getline(names, name, ',');) {
    chips.push_back(findChip(name));
    if (chips.back())
      continue;
    std::string known;
    for (const Chip &chip : getChips())
      known += concat(' ', chip.name);
    stop("unknown architecture '", name, "'; known are", known);
  }
  return chips;
}

static Options parseOptions(char **arguments) {
  Options options;
  std::vector<const Chip *> chips = parseChips("sm_80");
  std::optional<unsigned> devices;
  for (; *arguments && std::strcmp(*arguments, "--") != 0; ++arguments) {
    std::string argument = *arguments;
    std::string name = argument.substr(0, argument.find('='));
    std::string value =
        argument.substr(std::min(name.size() + 1, argument.size()));
    if (name == "--version")
      options.answer = attn::tools::describeVersion("attn-gpu-sim");
    if (name == "--help" || name == "--version")
      return options;
    if (name == "--arch")
      chips = parseChips(value);
    else if (name == "--devices")
      devices = parseNumber(name, value, /*limit=*/1024);
    else if (name == "--multiprocessors")
      options.settings.multiprocessors =
          parseNumber(name, value, /*limit=*/1024, /*least=*/1);
    else if (name == "--seed")
      options.settings.seed = parseNumber(name, value);
    else if (name == "--deadlock-seconds")
      options.settings.deadlockSeconds = parseNumber(name, value);
    else if (name == "--stats" && !value.empty())
      options.statisticsPath = value;
    else
      stop("unknown option '", argument, "'; see --help");
  }
  if (!arguments[0] || !arguments[1])
    stop("no command after '--'; see --help");
  options.command = arguments + 1;
  options.settings.wantsStatistics = !options.statisticsPath.empty();
  for (unsigned device = 0; device < devices.value_or(chips.size()); ++device)
    options.settings.devices.push_back(chips[device % chips.size()]);
  return options;
}

static void putStandInsOnLibraryPath() {
  std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe")
                                     .parent_path()
                                     .parent_path() /
                                 "lib/gpu-sim";
  // Without this check the command could silently run on a real driver.
  for (const char *library :
       {"libcuda.so.1", "libnccl.so.2", "libcublas.so.13"})
    if (!std::filesystem::exists(folder / library))
      stop("cannot find ", folder / library);
  std::string path = folder;
  if (const char *rest = std::getenv("LD_LIBRARY_PATH"); rest && *rest)
    path += concat(':', rest);
  setenv("LD_LIBRARY_PATH", path.c_str(), /*replace=*/1);
}

/// Returns the path of a file that vanishes with this process.
static std::string createJournalFile() {
  int file = memfd_create("journal", MFD_CLOEXEC);
  if (file < 0)
    stop("cannot create the journal: ", std::strerror(errno));
  return concat("/proc/", getpid(), "/fd/", file);
}

/// Returns the exit status as a shell would.
static int runCommand(char **command) {
  pid_t child = fork();
  if (child < 0)
    stop("cannot fork: ", std::strerror(errno));
  if (child == 0) {
    // A test that times out kills only the tool.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execvp(command[0], command);
    printError(concat("cannot run '", command[0], "': ", std::strerror(errno)));
    _exit(1);
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0)
    if (errno != EINTR)
      stop("cannot wait for the command: ", std::strerror(errno));
  if (WIFEXITED(status))
    return WEXITSTATUS(status);
  printError(concat("'", command[0],
                    "' ended by a signal: ", strsignal(WTERMSIG(status))));
  return 128 + WTERMSIG(status);
}

static int simulate(Options &options) {
  putStandInsOnLibraryPath();
  options.settings.journalPath = createJournalFile();
  options.settings.exportToEnvironment();
  if (int status = runCommand(options.command))
    return status;

  Journal::Summary summary = Journal(options.settings.journalPath).summarize();
  if (summary.hasErrors)
    return 1;
  if (options.settings.wantsStatistics) {
    std::ofstream file(options.statisticsPath);
    summary.printJson(file);
    if (!file.flush())
      stop("cannot write ", options.statisticsPath);
  }
  return 0;
}

int main(int, char **argv) {
  try {
    Options options = parseOptions(argv + 1);
    if (options.command)
      return simulate(options);
    std::cout << options.answer;
    return 0;
  } catch (const std::runtime_error &error) {
    printError(error.what());
    return 1;
  }
}
