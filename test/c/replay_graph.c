/*===- replay_graph.c - Decoding steps from one CUDA graph ----------------===*
 *
 *   replay_graph RANK [ENDING]
 *
 * Runs the steps of step.mlir by calls, and again by replaying one capture.
 * Then it may go wrong:
 *
 *   keeps      It forgets to destroy the graph.
 *   recovers   It replays a step beyond the cache, and confirms its results.
 *   overflows  The same, but it only waits for its own stream.
 *   waits      Rank 0 replays alone, and only waits for its own stream.
 *
 *===----------------------------------------------------------------------===*/

#include "check.h"
#include "libmodel.h"

#include <dlfcn.h>
#include <string.h>

enum { STEPS = 9, ROW = 2 * 64, CAPACITY = 32 };
enum { CACHE, X, START, END, NEW_CACHE, OUT, TENSORS };

static attn_context *context;
static attn_buffer buffers[TENSORS];
static void *driver, *stream;
static const char *ending = "";

static int endsWith(const char *name) { return strcmp(ending, name) == 0; }

/* The driver is loaded by name, so that this builds without CUDA. */
#define TRY_CUDA(name, parameters, ...)                                        \
  (__extension__(int(*) parameters) dlsym(driver, #name))(__VA_ARGS__)
#define CUDA(name, ...) REQUIRE(TRY_CUDA(name, __VA_ARGS__) == 0, #name)

static attn_status call(void) {
  return model_main(context, NULL, buffers, buffers + NEW_CACHE);
}

static attn_status capture(void **graph) {
  CUDA(cuStreamBeginCapture_v2, (void *, int), stream, 0);
  attn_status status = call();
  CUDA(cuStreamEndCapture, (void *, void **), stream, graph);
  return status;
}

static void upload(int tensor, const void *data, size_t bytes) {
  CHECK(attn_memory_upload(context, buffers[tensor].data, data, bytes));
}

static void decode(void *executable, float outputs[STEPS][ROW]) {
  static const float zeros[CAPACITY * ROW];
  upload(CACHE, zeros, sizeof zeros);
  for (int32_t start = 0, end = 1; start < STEPS; start = end++) {
    float x[ROW];
    for (int i = 0; i < ROW; ++i)
      x[i] = (float)((i * 7 + start * 5) % 11) / 11;
    upload(X, x, sizeof x);
    upload(START, &start, sizeof start);
    upload(END, &end, sizeof end);
    if (executable)
      CUDA(cuGraphLaunch, (void *, void *), executable, stream);
    else
      CHECK(call());
    CHECK(attn_memory_download(context, outputs[start], buffers[OUT].data,
                               sizeof x));
  }
}

static void createContext(int gpu, attn_communicator *communicator) {
  attn_context_params params = {.struct_size = sizeof params,
                                .device = ATTN_DEVICE_CUDA,
                                .gpu = gpu,
                                .stream = stream,
                                .communicator = communicator,
                                .confirms_results = endsWith("recovers")};
  CHECK(attn_context_create(&params, &context));
  for (int tensor = 0; tensor < TENSORS; ++tensor)
    CHECK(attn_memory_allocate(context, sizeof(float[CAPACITY * ROW]),
                               &buffers[tensor].data));
  buffers[NEW_CACHE] = buffers[CACHE];
}

static void replayAt(void *executable, int32_t start) {
  upload(START, &start, sizeof start);
  CUDA(cuGraphLaunch, (void *, void *), executable, stream);
}

/* A caller that never asks the runtime must not get as far as the results. */
static int expectStoppedGpu(int rank) {
  REQUIRE(TRY_CUDA(cuStreamSynchronize, (void *), stream) != 0,
          "the stream passed on wrong data");
  REQUIRE(attn_context_synchronize(context) != ATTN_OK, "no failure is known");
  fprintf(stderr, "rank %d was stopped: %s\n", rank, attn_last_error());
  return 0;
}

int main(int argc, char **argv) {
  REQUIRE(argc == 2 || argc == 3, "usage: RANK [ENDING]");
  if (argc == 3)
    ending = argv[2];
  int rank = atoi(argv[1]), gpus;
  CHECK(attn_gpu_count(&gpus));
  driver = dlopen("libcuda.so.1", RTLD_NOW);
  REQUIRE(gpus > 0 && driver, "there is no GPU");
  void *primary, *graph, *executable;
  CUDA(cuDevicePrimaryCtxRetain, (void **, int), &primary, rank % gpus);
  CUDA(cuCtxSetCurrent, (void *), primary);
  CUDA(cuStreamCreate, (void **, unsigned), &stream, 1);

  attn_program_info program = {.struct_size = sizeof program};
  CHECK(attn_program_describe(&model_program, &program));
  attn_communicator *communicator = NULL;
  if (program.rank_count > 1) {
    attn_nccl_id id = shareId(rank);
    CHECK(attn_communicator_create_nccl(&id, program.rank_count, rank,
                                        rank % gpus, &communicator));
  }
  createContext(rank % gpus, communicator);
  if (!communicator) {
    REQUIRE(capture(&graph) != ATTN_OK, "a first call was captured");
    fprintf(stderr, "refused: %s\n", attn_last_error());
  }

  static float called[STEPS][ROW], replayed[STEPS][ROW];
  decode(NULL, called);
  CHECK(capture(&graph));
  CUDA(cuGraphInstantiateWithFlags, (void **, void *, unsigned long long),
       &executable, graph, 0);
  decode(executable, replayed);
  for (int step = 0; step < STEPS; ++step)
    for (int i = 0; i < ROW; ++i)
      REQUIRE(called[step][i] == replayed[step][i], "step %d differs", step);
  REQUIRE(called[0][1] != called[1][1], "the steps are all alike");

  if (endsWith("overflows")) {
    replayAt(executable, CAPACITY);
    return expectStoppedGpu(rank);
  }
  if (endsWith("waits")) {
    /* Rank 1 stays until rank 0 has closed its output. */
    if (rank == 1)
      return getchar() != EOF;
    CHECK(attn_communicator_set_timeout(communicator, 1));
    replayAt(executable, 0);
    return expectStoppedGpu(rank);
  }
  if (endsWith("recovers")) {
    replayAt(executable, CAPACITY);
    REQUIRE(attn_context_synchronize(context) == ATTN_INVALID_ARGUMENT,
            "the step beyond the cache went unnoticed");
    fprintf(stderr, "rank %d reports: %s\n", rank, attn_last_error());
    replayAt(executable, CAPACITY - 1);
    CHECK(attn_context_synchronize(context));
  }
  if (endsWith("keeps")) {
    CHECK(attn_context_destroy(context));
    CHECK(attn_communicator_set_timeout(communicator, 1));
    REQUIRE(attn_communicator_destroy(communicator) == ATTN_COMMUNICATION_ERROR,
            "NCCL did not wait for the graph");
    fprintf(stderr, "rank %d reports: %s\n", rank, attn_last_error());
    return 0;
  }
  CUDA(cuGraphExecDestroy, (void *), executable);
  CUDA(cuGraphDestroy, (void *), graph);
  CHECK(attn_context_destroy(context));
  CHECK(attn_communicator_destroy(communicator));
  fprintf(stderr, "rank %d replayed all steps\n", rank);
  return 0;
}
