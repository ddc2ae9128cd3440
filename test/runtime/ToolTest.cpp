//===- ToolTest.cpp - attn-run from the command line ----------------------===//
//
// The tool is copied beside a script that stands in for the compiler. Without
// --target these tests use a GPU if there is one.
//
//===----------------------------------------------------------------------===//

#include "Harness.h"
#include "Npy.h"
#include "Statistics.h"

#include <filesystem>
#include <fstream>
#include <unistd.h>

namespace fs = std::filesystem;

namespace attn::test {
namespace {

class Tool : public testing::Test {
protected:
  Tool() {
    for (const char *name : {"bin", "tmp", "work"})
      fs::create_directories(root / name);
    fs::copy_file(ATTN_RUN, root / "bin/attn-run");
    fs::create_directory_symlink(fs::path(RUNTIME_LIBRARY).parent_path(),
                                 root / "lib");
    fs::copy_file(GATHER_LIBRARY, work / "gather.so");
    setCompiler("echo \"$1|$2|$3\" >&2; cp gather.so \"$4\"");
    writeInput({1, 4});
    fs::rename(work / "in.npy", work / "out.npy");
    earlier = read("out.npy");
    writeInput({7, 4});
  }
  ~Tool() override { fs::remove_all(root); }

  void setCompiler(const std::string &script) {
    std::ofstream(root / "bin/attn-compile") << "#!/bin/sh\n" << script << "\n";
    fs::permissions(root / "bin/attn-compile", fs::perms::owner_all);
  }

  /// Writes numbers that bf16 holds exactly, so the output has the same bytes.
  void writeInput(const Shape &shape) {
    std::vector<float> values(getDenseBytes(shape, 1));
    for (size_t index = 0; index < values.size(); ++index)
      values[index] = float(index % 251);
    auto bytes = std::as_bytes(std::span(values));
    std::ofstream stream(work / "in.npy");
    writeNpy(stream,
             {NpyArray::Float, 4, shape, false, {bytes.begin(), bytes.end()}});
  }

  std::string read(const fs::path &name) {
    std::ostringstream text;
    text << std::ifstream(work / name).rdbuf();
    return text.str();
  }

  /// Returns the exit status, and leaves all that was printed in `log`.
  int run(const std::string &arguments) {
    int status =
        std::system(concat("cd ", work, " && ", prelude, " TMPDIR=../tmp ",
                           "../bin/attn-run ", arguments, " >../log 2>&1")
                        .c_str());
    log = read("../log");
    EXPECT_TRUE(fs::is_empty(root / "tmp"));
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  void expectRefusal(const std::string &arguments, const std::string &message) {
    SCOPED_TRACE(arguments);
    EXPECT_EQ(run(arguments), 1);
    EXPECT_THAT(log, HasSubstr("attn-run: error: " + message));
    EXPECT_EQ(read("out.npy"), earlier);
    EXPECT_EQ(std::distance(fs::directory_iterator(work), {}), 3);
  }

  fs::path root = concat(testing::TempDir(), "attn-run-test-", getpid());
  fs::path work = root / "work";
  std::string files = " --input=in.npy --output=out.npy";
  std::string prelude; ///< Shell commands that come before the tool.
  std::string earlier, log;
};

} // namespace

static bool hasGpu() {
  int count = 0;
  check(attn_gpu_count(&count));
  return count > 0;
}

TEST_F(Tool, RunsALibrary) {
  ASSERT_EQ(run("gather.so --stats s.json --repeat 3" + files), 0) << log;
  EXPECT_THAT(log, HasSubstr(hasGpu() ? "on the GPU" : "on the CPU"));
  EXPECT_EQ(read("out.npy"), read("in.npy"));
  // Rank 0 holds three rows, gets four, and stages two messages.
  EXPECT_THAT(
      read("s.json"),
      AllOf(HasSubstr(concat(R"({"bytes_received": 32, "peak_bytes": 352, )",
                             hasGpu() ? "" : R"("scores_computed": 0, )",
                             R"("bytes_copied": 56, "allocations": 0, )",
                             R"("modules_loaded": 0, )")),
            HasSubstr(R"("collectives": {"all_gather": 1}})")));
}

TEST_F(Tool, RunsEmptyTensorsAndIdleRanks) {
  for (int64_t rows : {0, 1, 6}) {
    writeInput({rows, 4});
    ASSERT_EQ(run("gather.so" + files), 0) << log;
    EXPECT_EQ(read("out.npy"), read("in.npy"));
  }
}

TEST_F(Tool, RunsHundredsOfRanks) {
  writeInput({700, 4});
  ASSERT_EQ(run(WIDE_LIBRARY " --target=cpu" + files), 0) << log;
  EXPECT_EQ(read("out.npy"), read("in.npy"));
}

TEST_F(Tool, CompilesIrWithoutAShell) {
  ASSERT_EQ(run("'a $b.mlir' --target=cpu" + files), 0) << log;
  EXPECT_EQ(log, "a $b.mlir|--target=cpu|-o\n");
  EXPECT_EQ(read("out.npy"), read("in.npy"));
  ASSERT_EQ(run("a.mlir" + files), 0) << log;
  EXPECT_THAT(log, HasSubstr(hasGpu() ? "--target=cuda" : "--target=cpu"));
}

TEST_F(Tool, ReportsWhatHappenedToTheCompiler) {
  setCompiler("echo 'a.mlir:1:2: error: no' >&2; touch \"$4\"; exit 1");
  expectRefusal("a.mlir" + files, "a.mlir: compilation failed");
  EXPECT_THAT(log, HasSubstr("a.mlir:1:2: error: no\n"));
  setCompiler("kill -KILL $$");
  expectRefusal("a.mlir" + files, "a.mlir: attn-compile died");
  fs::remove(root / "bin/attn-compile");
  expectRefusal("a.mlir" + files, "a.mlir: cannot run");
}

TEST_F(Tool, RefusesBadCommandLines) {
  expectRefusal(files, "no program");
  expectRefusal("gather.so other.so", "two programs");
  expectRefusal("gather.so --fast", "unknown option '--fast'");
  expectRefusal("gather.so --input", "--input needs a value");
  expectRefusal("gather.so --repeat=0", "--repeat needs a positive integer");
  expectRefusal("gather.so --timeout=soon", "--timeout needs a number");
  expectRefusal("gather.so --timeout=-1", "--timeout is -1, outside");
  expectRefusal("gather.so --target=tpu" + files,
                "gather.so: unknown target 'tpu'");
  expectRefusal("gather.so --output=out.npy",
                "gather.so: @main has 1 argument, but --input was given 0");
  expectRefusal("gather.so --output=more.npy" + files,
                "gather.so: @main has 1 result, but --output was given 2");
  if (!hasGpu())
    expectRefusal("gather.so --target=sm_86" + files,
                  "gather.so: found no GPU");
  EXPECT_EQ(run("--help"), 0);
  EXPECT_THAT(log, HasSubstr("Usage:"));
}

TEST_F(Tool, RefusesABadEnvironment) {
  prelude = "ATTN_TIMEOUT=5s";
  expectRefusal("gather.so" + files, "ATTN_TIMEOUT needs a number");
  prelude = "ATTN_MPI_LIBRARY=libabsent.so";
  expectRefusal("gather.so --mpi" + files,
                "--mpi cannot load MPI: libabsent.so");
}

TEST_F(Tool, RefusesBadInputs) {
  expectRefusal("gather.so --input=no.npy --output=out.npy",
                "no.npy: cannot read the file: No such file");
  fs::resize_file(work / "in.npy", 130);
  expectRefusal("gather.so" + files, "in.npy: the file is cut off");
  writeInput({7, 5});
  expectRefusal("gather.so" + files,
                "in.npy: the shape is [7, 5], but argument 0 has shape [?, 4]");
  writeInput({5000, 4});
  expectRefusal("gather.so --stats=s.json" + files,
                "gather.so: gather.mlir:2:3: the number of rows is 5000");
}

TEST_F(Tool, WritesAllOutputsOrNone) {
  std::string command = "gather.so" + files;
  expectRefusal(command + " --stats=no/s.json", "no/s.json: cannot write");
  expectRefusal(command + " --stats=.", ".: this is a directory");
  expectRefusal(command + " --stats=./out.npy", "./out.npy: the file is given");
  writeInput({4096, 4});
  prelude = "ulimit -f 32;";
  expectRefusal(command + " --stats=s.json", "out.npy: cannot write");
}

TEST_F(Tool, WritesThroughLinksAndPipes) {
  fs::create_symlink("out.npy", work / "link");
  prelude = "mkfifo pipe; cat pipe >s.json | ";
  ASSERT_EQ(run("gather.so --input=in.npy --output=link --stats=pipe"), 0);
  EXPECT_EQ(read("out.npy"), read("in.npy"));
  EXPECT_THAT(read("s.json"), HasSubstr("seconds"));
  EXPECT_TRUE(fs::is_fifo(work / "pipe"));
}

TEST(Statistics, GivesTheMedianTime) {
  std::ostringstream odd, even;
  writeStatistics(odd, {9, 1, 2}, {{}});
  writeStatistics(even, {9, 1, 2, 3}, {{}});
  EXPECT_THAT(odd.str(), AllOf(HasSubstr(R"("seconds": 2,)"),
                               HasSubstr(R"("collectives": {})")));
  EXPECT_THAT(even.str(), HasSubstr(R"("seconds": 2.5,)"));
}

TEST(Team, RefusesMoreRanksThanAProcessCanRun) {
  EXPECT_THAT([] { Team(65536, {}); },
              throwsError("65536 ranks, beyond the limit"));
}

} // namespace attn::test
