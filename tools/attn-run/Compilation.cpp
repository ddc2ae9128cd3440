//===- Compilation.cpp - Running attn-compile -----------------------------===//

#include "Compilation.h"
#include "Signals.h"

#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace fs = std::filesystem;

namespace attn::run {
namespace {

class TemporaryFolder {
public:
  TemporaryFolder() : path(fs::temp_directory_path() / "attn-run-XXXXXX") {
    if (!mkdtemp(path.data()))
      throw std::system_error(errno, std::generic_category(),
                              "cannot create " + path);
    tools::removeOnSignal(path);
  }
  TemporaryFolder(const TemporaryFolder &) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  std::string path;
};

class Compiler {
public:
  Compiler(const std::string &file, const std::string &targets,
           const std::string &output) {
    std::string compiler =
        fs::read_symlink("/proc/self/exe").replace_filename("attn-compile");
    std::string targetFlag = "--target=" + targets;
    const char *words[] = {compiler.c_str(),   file.c_str(),
                           targetFlag.c_str(), "-o",
                           output.c_str(),     nullptr};
    int error = posix_spawn(&child, words[0], nullptr, nullptr,
                            const_cast<char **>(words), environ);
    require(error == 0, "cannot run ", compiler, ": ", std::strerror(error));
  }
  Compiler(const Compiler &) = delete;

  ~Compiler() {
    if (child && kill(child, SIGTERM) == 0)
      waitpid(child, nullptr, 0);
  }

  /// Takes the options of `waitpid`, and throws if compilation has failed.
  bool hasFinished(int options) {
    int status = 0;
    pid_t ended = child ? waitpid(child, &status, options) : 0;
    if (ended < 0)
      throw std::system_error(errno, std::generic_category(), "waitpid");
    if (ended)
      child = 0;
    if (WIFSIGNALED(status))
      throw Error(ATTN_INTERNAL_ERROR,
                  "attn-compile died: ", strsignal(WTERMSIG(status)));
    require(WEXITSTATUS(status) == 0, "compilation failed");
    return !child;
  }

private:
  pid_t child = 0;
};

} // namespace

Library openLibrary(const std::string &path) {
  attn_library *library = nullptr;
  check(attn_library_open(path.c_str(), &library));
  return {library, attn_library_close};
}

std::string readFile(const std::string &path) {
  std::ifstream stream(path, std::ios::binary);
  require(stream.is_open(), "cannot read the file: ", std::strerror(errno));
  return {std::istreambuf_iterator<char>(stream), {}};
}

/// Hosts may differ in what `cpu` and `cuda` stand for.
static void compileOnEachHost(Job &job, const std::string &file,
                              const std::string &targets,
                              const std::string &output) {
  MpiChannel &channel = job.getChannel();
  std::vector<int64_t> neighbours = channel.findRanksOn(getHostName());
  std::optional<Compiler> compiler;
  if (neighbours.front() == job.getProcess())
    compiler.emplace(file, targets, output);
  // The ranks keep meeting, so a long compilation is no timeout.
  for (double isBusy = 1; isBusy; job.keepLargest({&isBusy, 1}, "compiling")) {
    std::this_thread::sleep_for(std::chrono::milliseconds(25));
    isBusy = compiler && !compiler->hasFinished(WNOHANG);
  }

  blame("sharing the library", [&] {
    if (compiler) {
      for (int64_t neighbour : std::span(neighbours).subspan(1))
        channel.send(neighbour, readFile(output));
      return;
    }
    std::ofstream stream(output, std::ios::binary);
    stream << channel.receive(neighbours.front()) << std::flush;
    require(stream.good(), "cannot write ", output);
  });
}

Library compile(Job &job, const std::string &file, const std::string &targets) {
  // A loaded library does not need its file, so the folder goes at once.
  TemporaryFolder folder;
  std::string path = folder.path + "/program.so";
  tools::removeOnSignal(path);
  tools::removeOnSignal(folder.path + "/program.h");
  if (job.usesMpi())
    compileOnEachHost(job, file, targets, path);
  else
    Compiler(file, targets, path).hasFinished(0);
  return openLibrary(path);
}

} // namespace attn::run
