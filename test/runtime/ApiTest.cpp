//===- ApiTest.cpp - Queries, libraries and refusals ----------------------===//

#include "Compilation.h"
#include "Harness.h"

#include <cmath>
#include <dlfcn.h>
#include <filesystem>
#include <unistd.h>

namespace attn::test {

using testing::ElementsAre;

static auto refuses(const std::string &text) {
  return failsWith(ATTN_INVALID_ARGUMENT, text);
}

namespace {
/// Loads Inputs/Gather.c.
class Api : public testing::Test {
protected:
  Api() {
    check(attn_library_open(GATHER_LIBRARY, &library));
    program = attn_library_program(library);
    check(attn_program_find_function(program, "main", &function));
  }
  ~Api() override { attn_library_close(library); }

  attn_library *library = nullptr;
  const attn_program *program = nullptr;
  const attn_function *function = nullptr;
};
} // namespace

TEST_F(Api, DescribesTheProgram) {
  auto info = ask<attn_program_info>(attn_program_describe, program);
  EXPECT_EQ(info.abi_version, attn_runtime_abi_version());
  EXPECT_THAT((Shape{info.rank_count, info.axis_count, info.function_count}),
              ElementsAre(3, 1, 1));
  const char *name = nullptr;
  int64_t size = 0;
  check(attn_program_axis(program, 0, &name, &size));
  EXPECT_STREQ(name, "cp");
  EXPECT_EQ(size, 3);
  EXPECT_THAT(attn_program_axis(program, 1, &name, &size),
              refuses("no axis 1"));

  const attn_function *first = nullptr;
  check(attn_program_function(program, 0, &first));
  EXPECT_EQ(first, function);
  EXPECT_THAT(attn_program_find_function(program, "other", &first),
              refuses("@other"));
}

TEST_F(Api, DescribesTensorsAndParts) {
  auto info = ask<attn_function_info>(attn_function_describe, function);
  EXPECT_THAT((Shape{info.argument_count, info.result_count, info.extent_count,
                     info.device_kinds}),
              ElementsAre(1, 1, 1, 3));
  auto tensor = ask<attn_tensor_info>(attn_function_tensor, function, 0);
  EXPECT_EQ(tensor.element_type, ATTN_BF16);
  EXPECT_EQ(formatShape({tensor.shape, size_t(tensor.dim_count)}), "[?, 4]");
  EXPECT_STREQ(tensor.sharding, "[{cp} striped, {}]");

  int64_t rows = 8;
  auto part = ask<attn_part_info>(attn_function_part, function, 0, &rows, 1);
  EXPECT_THAT(Shape(part.whole_shape, part.whole_shape + 2), ElementsAre(8, 4));
  EXPECT_THAT(Shape(part.local_shape, part.local_shape + 2), ElementsAre(3, 4));
  EXPECT_THAT(listPositions(part.positions[0]), ElementsAre(1, 4, 7));
  EXPECT_EQ(part.bytes, 3 * 4 * 2);
  EXPECT_THAT(attn_function_part(function, 2, &rows, 0, &part),
              refuses("no tensor 2"));
  EXPECT_THAT(attn_function_part(function, 0, &rows, 3, &part),
              refuses("no rank 3"));
}

TEST_F(Api, RefusesBadExtents) {
  attn_part_info part = {};
  part.struct_size = sizeof(part);
  auto query = [&](int64_t rows) {
    return attn_function_part(function, 0, &rows, 0, &part);
  };
  EXPECT_THAT(query(-2), refuses("dimension 0 of argument 0 is -2"));
  EXPECT_THAT(query(INT64_MAX), refuses("limit"));
  EXPECT_THAT(query(5000), refuses("gather.mlir:2:3: the number of rows is "
                                   "5000, but must be at most 4096"));
  EXPECT_THAT(attn_function_part(function, 0, nullptr, 0, &part),
              refuses("extents is null"));

  Program square(1, ATTN_F32, {{ATTN_DYNAMIC, ATTN_DYNAMIC}}, {}, nullptr);
  Shape extents(2, int64_t(1) << 32);
  EXPECT_THAT(attn_function_part(&square.function, 0, extents.data(), 0, &part),
              refuses("[4294967296, 4294967296] is beyond the limit"));
}

TEST_F(Api, RefusesACommunicatorThatDoesNotSuitTheMesh) {
  int64_t rows = 0;
  attn_buffer none = {};
  EXPECT_THAT(
      attn_call(function, Team(2, {}).getContext(0), &rows, &none, &none),
      refuses("the communicator has 2 ranks, but the mesh has 3"));
  attn_context *alone = nullptr;
  check(attn_context_create(nullptr, &alone));
  EXPECT_THAT(attn_call(function, alone, &rows, &none, &none),
              refuses("no communicator"));
  check(attn_context_destroy(alone));
}

TEST_F(Api, AbortFailsTheCallsOfAllRanks) {
  attn_communicator *communicators[3];
  check(attn_communicator_create_in_process(3, communicators));
  attn_context_params params = {};
  params.struct_size = sizeof(params);
  params.communicator = communicators[0];
  attn_context *context = nullptr;
  check(attn_context_create(&params, &context));
  attn_communicator_abort(communicators[2]);
  int64_t rows = 0;
  attn_buffer none = {};
  EXPECT_THAT(attn_call(function, context, &rows, &none, &none),
              failsWith(ATTN_ABORTED, "rank 2"));
  check(attn_context_destroy(context));
  for (attn_communicator *communicator : communicators)
    check(attn_communicator_destroy(communicator));
}

TEST_F(Api, KeepsToTheSizeOfTheCallersStructure) {
  attn_program_info old = {offsetof(attn_program_info, axis_count), 0, 0, -7,
                           0};
  check(attn_program_describe(program, &old));
  EXPECT_EQ(old.rank_count, 3);
  EXPECT_EQ(old.axis_count, -7);
  old.struct_size = 0;
  EXPECT_THAT(attn_program_describe(program, &old), refuses("struct_size"));

  struct {
    attn_context_params params;
    int64_t futureField;
  } newer = {};
  newer.params.struct_size = sizeof(newer);
  attn_context *context = nullptr;
  check(attn_context_create(&newer.params, &context));
  check(attn_context_destroy(context));
  newer.futureField = 1;
  EXPECT_THAT(attn_context_create(&newer.params, &context),
              refuses("does not know"));
}

TEST(Function, CountsAnExactBuildAsCuda) {
  Program program([](attn_rt_call *) {});
  program.setBuilds({{"sm_90a", ATTN_RT_CUDA_EXACT, 90, 0, nullptr}});
  auto info =
      ask<attn_function_info>(attn_function_describe, &program.function);
  EXPECT_EQ(info.device_kinds, 1 << ATTN_DEVICE_CUDA);
}

TEST(Call, RefusesBadBuffersBeforeItRuns) {
  int runs = 0;
  Shape shape = {2, 2};
  Program program(1, ATTN_F32, {shape}, {shape}, [&](auto *call, auto...) {
    bindWhole(call, 0, shape);
    bindWhole(call, 1, shape);
    ++runs;
  });
  Team team(1, {});
  auto call = [&](attn_buffer argument, attn_buffer result) {
    runs = 0;
    attn_status status = attn_call(&program.function, team.getContext(0),
                                   nullptr, &argument, &result);
    EXPECT_EQ(runs, status == ATTN_OK ? 2 : 1);
    return status;
  };
  float data[4];
  int64_t broadcast[] = {0, 1}, absurd[] = {INT64_MIN, 1};
  attn_buffer good{data, nullptr};
  EXPECT_THAT(call({}, good), refuses("argument 0: its data is null"));
  EXPECT_THAT(call(good, {}), refuses("result 0: its data is null"));
  EXPECT_THAT(call({data, absurd}, good), refuses("limit"));
  EXPECT_THAT(call(good, {data, broadcast}), refuses("overlap"));
  EXPECT_EQ(call({data, broadcast}, good), ATTN_OK);

  EXPECT_THAT(attn_call(&program.function, nullptr, nullptr, &good, &good),
              refuses("context is null"));
  EXPECT_THAT(attn_call(nullptr, team.getContext(0), nullptr, &good, &good),
              refuses("function is null"));
  EXPECT_THAT(
      attn_call(&program.function, team.getContext(0), nullptr, nullptr, &good),
      refuses("arguments is null"));
}

TEST(Call, IgnoresRequestsAfterTheFirstFailure) {
  Program program([](attn_rt_call *call) {
    attn_rt_check(call, "a.mlir:1:1", "the batch of K", 2, 3, 3);
    attn_rt_check(call, "a.mlir:2:1", "the length", -1, 0, 9);
    EXPECT_EQ(attn_rt_allocate(call, 8), nullptr);
    View view = {};
    auto *exchange = attn_rt_exchange_create(call, "", 0, &view, &view);
    attn_rt_exchange_start(exchange, 0);
    attn_rt_exchange_wait(call, 1, &exchange);
  });
  EXPECT_THAT(attn_call(&program.function, Team(1, {}).getContext(0), nullptr,
                        nullptr, nullptr),
              refuses("a.mlir:1:1: the batch of K is 2, but must be 3"));
}

TEST(Library, RefusesAnotherAbiByName) {
  attn_library *library = nullptr;
  EXPECT_THAT(attn_library_open(NEWER_LIBRARY, &library),
              failsWith(ATTN_UNAVAILABLE, "has ABI version 1000"));
  Program linked([](attn_rt_call *) {});
  for (int64_t version : {ATTN_ABI_VERSION - 1, ATTN_ABI_VERSION + 1}) {
    linked.program.abi_version = version;
    EXPECT_THAT(attn_call(&linked.function, Team(1, {}).getContext(0), nullptr,
                          nullptr, nullptr),
                failsWith(ATTN_UNAVAILABLE, "recompile it"));
  }
}

TEST(Timeout, HasADefaultAndLimits) {
  auto getTimeout = [] {
    return ask<attn_communicator_info>(attn_communicator_describe,
                                       Team(1, {}).getCommunicator(0))
        .timeout_seconds;
  };
  double before = getTimeout();
  check(attn_communicator_set_timeout(nullptr, 7.5));
  for (double absurd : {-1.0, double(NAN), double(INFINITY)})
    EXPECT_THAT(attn_communicator_set_timeout(nullptr, absurd),
                refuses("outside the limits"));
  EXPECT_EQ(getTimeout(), 7.5);
  check(attn_communicator_set_timeout(nullptr, before));
}

TEST(Library, RefusesOtherFiles) {
  attn_library *library = nullptr;
  EXPECT_THAT(attn_library_open("absent.so", &library),
              refuses("absent.so: No such file"));
  EXPECT_THAT(attn_library_open(RUNTIME_LIBRARY, &library),
              refuses("not a library that attn-compile wrote"));

  std::string cut = concat(testing::TempDir(), "cut-", getpid(), ".so");
  std::filesystem::copy_file(GATHER_LIBRARY, cut);
  std::filesystem::resize_file(cut, 2000);
  EXPECT_THAT(attn_library_open(cut.c_str(), &library), refuses("cut off"));
  std::filesystem::resize_file(cut, 3);
  EXPECT_THAT(attn_library_open(cut.c_str(), &library), refuses(cut));
  std::filesystem::remove(cut);
  EXPECT_EQ(library, nullptr);
}

/// Runs `action` in a new process, where `standIn` has taken a library's name.
static void expectRefusal(const char *standIn, attn_status (*action)(),
                          const char *message) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  auto run = [&] {
    dlopen(standIn, RTLD_NOW | RTLD_GLOBAL);
    attn_status status = action();
    std::cerr << attn_last_error();
    std::exit(status);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(ATTN_UNAVAILABLE), message);
}

TEST(Versions, AnOldDriverIsNamed) {
  static int count;
  expectRefusal(
      OLD_CUDA_LIBRARY, [] { return attn_gpu_count(&count); },
      "found a driver for CUDA 11.8, but 12.0 or later is required");
}

static attn_status joinByMpi() {
  attn_communicator *communicator = nullptr;
  return attn_communicator_create_mpi(nullptr, ATTN_DEVICE_CPU, 0,
                                      &communicator);
}

TEST(Versions, AMissingOrUnknownMpiIsNamed) {
  expectRefusal(nullptr, joinByMpi, "this process has not loaded MPI");
  expectRefusal(OLD_CUDA_LIBRARY, joinByMpi,
                "found the MPI 'Other MPI 1.0', but");
}

TEST(Versions, AnOldNcclIsNamed) {
  static attn_nccl_id id;
  expectRefusal(
      OLD_NCCL_LIBRARY, [] { return attn_nccl_unique_id(&id); },
      "found NCCL 2.8.4, but 2.26.0 or later is required");
}

} // namespace attn::test
