//===- Options.cpp - The command line of attn-run -------------------------===//

#include "Options.h"
#include "Support.h"
#include "Support/Waiting.h"
#include "Version.h"

#include <charconv>

namespace attn::run {

static const char usage[] = R"(Usage: attn-run FILE [OPTION]...

Runs @main of FILE, which is IR or a library that attn-compile wrote. Inputs and
outputs are whole tensors in .npy files.

  --target=T[,T...]  cpu, cuda (the GPUs present), sm_80, sm_86, ...
                     The default is a GPU if there is one, else the CPU.
  --input=A.npy      One for each argument, in order.
  --shape=1x8x4096   Under attn-gpu-sim --profile, takes the place of an --input
                     with zeros. `static` is the shape that FILE declares, and
                     the default for the last arguments.
  --output=O.npy     One for each result, in order.
  --stats=S.json     Writes the time and each rank's traffic, memory and work.
  --repeat=N         Runs N times and reports the median time.
  --mpi              Runs one rank in each process of mpirun or srun, instead of
                     all in this one. Rank 0 writes the files.
  --timeout=SECONDS  How long a rank waits for others in one step; 0 is for
                     ever. The default is ATTN_TIMEOUT, or else 300.
  --help             Prints this text.
  --version          Prints the version.
)";

static int parseRepeat(const std::string &text) {
  int count = 0;
  const char *end = text.data() + text.size();
  require(std::from_chars(text.data(), end, count).ptr == end && count > 0,
          "--repeat needs a positive integer, not '", text, "'");
  return count;
}

Options Options::parse(std::span<const char *const> words) {
  Options options;
  for (size_t next = 0; next < words.size();) {
    std::string word = words[next++];
    std::string flag = word.substr(0, word.find('='));
    auto takeValue = [&] {
      std::string value;
      if (flag != word)
        value = word.substr(flag.size() + 1);
      else if (next < words.size() && words[next][0] != '-')
        value = words[next++];
      require(!value.empty(), flag, " needs a value");
      return value;
    };

    if (flag == "--help" || flag == "-h") {
      options.answer = usage;
      return options;
    }
    if (word == "--version") {
      options.answer = tools::describeVersion("attn-run");
      return options;
    }
    if (flag == "--target")
      options.targets += (options.targets.empty() ? "" : ",") + takeValue();
    else if (flag == "--input")
      options.inputs.push_back({takeValue()});
    else if (flag == "--shape")
      options.inputs.push_back({takeValue(), /*isShape=*/true});
    else if (flag == "--output")
      options.outputs.push_back(takeValue());
    else if (flag == "--stats")
      options.statistics = takeValue();
    else if (flag == "--repeat")
      options.repeat = parseRepeat(takeValue());
    else if (flag == "--timeout")
      options.timeout = parseTimeout(takeValue(), "--timeout");
    else if (word == "--mpi")
      options.usesMpi = true;
    else {
      require(!word.starts_with('-'), "unknown option '", word,
              "'; see --help");
      require(options.file.empty(), "two programs were given: '", options.file,
              "' and '", word, "'");
      options.file = word;
    }
  }
  if (const char *text = std::getenv("ATTN_TIMEOUT");
      text && *text && !options.timeout)
    options.timeout = getEnvironmentTimeout();
  require(!options.file.empty(), "no program was given; see --help");
  return options;
}

} // namespace attn::run
