//===- Main.cpp - Runs a command on simulated GPUs ------------------------===//

#include "Support/Fault.h"
#include "Support/Journal.h"
#include "Support/Settings.h"
#include "Tool/Profile.h"
#include "Version.h"

#include <charconv>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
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

A profile counts the work without doing it, and models its time. Its defaults
are those of an H100: sm_90 with 132 SMs.

  --profile[=FILE]      prints a profile, or writes it as JSON
  --profile-device=N    counts only this device's work, which is quicker
  --devices-per-node=N  models a network between nodes of so many GPUs
  --trace=FILE          writes the modelled timeline, for Perfetto
)";

namespace {
struct Options {
  Settings settings;
  std::string statisticsPath, profilePath, tracePath;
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

/// Checks the options against each other, and fills in what was left out.
static void completeSettings(Options &options, std::vector<const Chip *> chips,
                             std::optional<unsigned> devices,
                             std::optional<unsigned> multiprocessors) {
  Settings &settings = options.settings;
  if (chips.empty())
    chips = parseChips(settings.isProfiling ? "sm_90" : "sm_80");
  for (unsigned device = 0; device < devices.value_or(chips.size()); ++device)
    settings.devices.push_back(chips[device % chips.size()]);
  settings.multiprocessors = multiprocessors.value_or(
      settings.isProfiling ? 132 : settings.multiprocessors);
  settings.wantsStatistics = !options.statisticsPath.empty();
  if (settings.isProfiling && settings.wantsStatistics)
    stop("--stats needs kernels to run, which they do not under --profile");
  if (!settings.isProfiling &&
      (settings.profiledDevice >= 0 || settings.devicesPerNode ||
       !options.tracePath.empty()))
    stop("--profile-device, --devices-per-node and --trace need --profile");
  if (settings.profiledDevice >= std::ssize(settings.devices))
    stop("there is no device ", settings.profiledDevice, " among ",
         settings.devices.size(), "; see --devices");
}

static Options parseOptions(char **arguments) {
  Options options;
  std::vector<const Chip *> chips;
  std::optional<unsigned> devices, multiprocessors;
  for (; *arguments && std::strcmp(*arguments, "--") != 0; ++arguments) {
    std::string argument = *arguments;
    std::string name = argument.substr(0, argument.find('='));
    std::string value =
        argument.substr(std::min(name.size() + 1, argument.size()));
    if (name == "--version")
      options.answer = attn::tools::describeVersion("attn-gpu-sim");
    if (name == "--help" || name == "--version")
      return options;
    options.settings.isProfiling |= name == "--profile";
    if (name == "--arch")
      chips = parseChips(value);
    else if (name == "--devices")
      devices = parseNumber(name, value, /*limit=*/1024);
    else if (name == "--multiprocessors")
      multiprocessors = parseNumber(name, value, /*limit=*/1024, /*least=*/1);
    else if (name == "--seed")
      options.settings.seed = parseNumber(name, value);
    else if (name == "--deadlock-seconds")
      options.settings.deadlockSeconds = parseNumber(name, value);
    else if (name == "--stats" && !value.empty())
      options.statisticsPath = value;
    else if (name == "--profile")
      options.profilePath = value;
    else if (name == "--profile-device")
      options.settings.profiledDevice =
          int(parseNumber(name, value, /*limit=*/1023));
    else if (name == "--devices-per-node")
      options.settings.devicesPerNode =
          parseNumber(name, value, /*limit=*/1024, /*least=*/1);
    else if (name == "--trace" && !value.empty())
      options.tracePath = value;
    else
      stop("unknown option '", argument, "'; see --help");
  }
  if (!arguments[0] || !arguments[1])
    stop("no command after '--'; see --help");
  options.command = arguments + 1;
  completeSettings(options, chips, devices, multiprocessors);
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

/// Does nothing for an empty path.
static void writeFile(const std::string &path,
                      const std::function<void(std::ostream &)> &print) {
  if (path.empty())
    return;
  std::ofstream file(path);
  print(file);
  if (!file.flush())
    stop("cannot write ", path);
}

static void reportProfile(const Options &options,
                          const std::vector<Activity> &activities) {
  if (activities.empty())
    stop("there is nothing to profile: the command gave the GPU no work");
  Profile profile(activities);
  if (options.profilePath.empty())
    profile.printTable(std::cout);
  writeFile(options.profilePath, [&](auto &out) { profile.printJson(out); });
  writeFile(options.tracePath, [&](auto &out) { profile.printTrace(out); });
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
  writeFile(options.statisticsPath, [&](auto &out) { summary.printJson(out); });
  if (options.settings.isProfiling)
    reportProfile(options, summary.activities);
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
