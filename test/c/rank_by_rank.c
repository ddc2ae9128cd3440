/*===- rank_by_rank.c - Calls model.mlir as an application would ----------===*
 *
 *   rank_by_rank cpu|cuda VIEW    every rank is a thread of this process
 *   rank_by_rank nccl VIEW RANK   one rank; rank 0 writes NCCL's id to standard
 *                                 output, and the others read it from input
 *
 * Built with WITH_MPI, each process of the job is a rank for cpu and cuda.
 *
 * The library never sees a whole tensor. A rank fills and checks its parts by
 * the global positions that the library's queries give.
 *
 *===----------------------------------------------------------------------===*/

#define _DEFAULT_SOURCE /* For MAP_ANONYMOUS. */

#include "check.h"
#include "libmodel.h"
#include "reference.h"

#include <math.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifdef WITH_MPI
#include <mpi.h>
#endif

enum { MAX_RANKS = 4 };

static const int64_t extents[] = {LENGTH, LENGTH, LENGTH, LENGTH};
static const attn_function *function;

/*===-- Views -------------------------------------------------------------===*/

/* A NaN. It lies around and between the elements of a view. */
static const Bf16 filler = 0x7fc1;

/* How a rank lays out its parts. */
typedef struct {
  const char *name;
  int order[DIMS]; /* Innermost first. */
  int64_t padding; /* After the innermost dimension, in elements. */
  int64_t offset;  /* From the start of the allocation. */
  bool distant;    /* Each batch is an allocation, over 2^32 elements apart. */
} View;

static const View views[] = {
    {"dense", {FEATURE, ROW, HEAD, BATCH}, 0, 0, false},
    {"strided", {FEATURE, HEAD, ROW, BATCH}, 64, 8, false},
    {"unaligned", {FEATURE, ROW, HEAD, BATCH}, 3, 1, false},
    {"transposed", {ROW, FEATURE, BATCH, HEAD}, 0, 0, false},
    {"distant", {FEATURE, ROW, HEAD, BATCH}, 0, 0, true},
    {"distant-unaligned", {FEATURE, ROW, HEAD, BATCH}, 3, 0, true},
};

static const View *findView(const char *name) {
  for (size_t index = 0; index < sizeof views / sizeof *views; ++index)
    if (strcmp(views[index].name, name) == 0)
      return &views[index];
  return NULL;
}

typedef struct {
  attn_part_info info;
  int64_t strides[DIMS];
  int64_t offset;
  int64_t capacity; /* Of both copies, in elements. */
  Bf16 *host;
  int pieceCount;
  void *devicePieces[BATCHES];
  int64_t deviceStrides[DIMS];
} Part;

static Part layOut(int tensor, int64_t rank, const View *view) {
  Part part = {.info.struct_size = sizeof part.info, .offset = view->offset};
  CHECK(attn_function_part(function, tensor, extents, rank, &part.info));
  part.pieceCount = view->distant ? BATCHES : 1;
  int64_t span = 1;
  for (int level = 0; level < DIMS; ++level) {
    int dim = view->order[level];
    part.strides[dim] = span;
    span = span * part.info.local_shape[dim] + (level ? 0 : view->padding);
  }
  part.capacity = view->offset + span;
  part.host = malloc(part.capacity * sizeof(Bf16));
  REQUIRE(part.host, "out of memory");
  for (int64_t index = 0; index < part.capacity; ++index)
    part.host[index] = filler;
  return part;
}

static int64_t countElements(const Part *part) {
  return part->info.bytes / (int64_t)sizeof(Bf16);
}

/* Finds the part's n-th element in row-major order, and its global position. */
static Bf16 *locate(const Part *part, int64_t n, int64_t *position) {
  Bf16 *element = part->host + part->offset;
  for (int dim = DIMS - 1; dim >= 0; --dim) {
    attn_index_set set = part->info.positions[dim];
    int64_t local = n % set.count;
    n /= set.count;
    position[dim] =
        set.start + local / set.block * set.stride + local % set.block;
    element += local * part->strides[dim];
  }
  return element;
}

static void fillArgument(const Part *part, int tensor) {
  for (int64_t n = 0, at[DIMS]; n < countElements(part); ++n) {
    Bf16 *element = locate(part, n, at);
    *element = roundToBf16(getElement(tensor, at));
  }
}

static void checkResult(const Part *part, int tensor) {
  for (int64_t n = 0, at[DIMS]; n < countElements(part); ++n) {
    Bf16 *element = locate(part, n, at);
    double expected = getElement(tensor, at);
    REQUIRE(fabs(widen(*element) - expected) <= getTolerance(tensor),
            "result %d at [%ld, %ld, %ld, %ld] is %g, not %g", tensor - OUT,
            at[BATCH], at[HEAD], at[ROW], at[FEATURE], widen(*element),
            expected);
    *element = filler;
  }
  for (int64_t index = 0; index < part->capacity; ++index)
    REQUIRE(part->host[index] == filler, "a write missed the result's view");
}

/*===-- Device memory -----------------------------------------------------===*/

/* Keeps the CPU's allocations as far apart as a distant view needs. Those of a
 * simulated GPU are by themselves. */
static const size_t sparseBytes = (size_t)1 << 34;

static void *allocateSparsely(void *state, size_t bytes) {
  (void)state;
  void *data =
      mmap(NULL, sparseBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(data != MAP_FAILED &&
              mprotect(data, bytes, PROT_READ | PROT_WRITE) == 0,
          "cannot map memory");
  return data;
}

static void deallocateSparsely(void *state, void *data) {
  (void)state;
  munmap(data, sparseBytes);
}

static size_t getPieceBytes(const Part *part) {
  return part->capacity / part->pieceCount * sizeof(Bf16);
}

static Bf16 *getHostPiece(const Part *part, int piece) {
  return part->host + piece * part->capacity / part->pieceCount;
}

static attn_buffer upload(attn_context *context, Part *part) {
  void **pieces = part->devicePieces;
  for (int piece = 0; piece < part->pieceCount; ++piece)
    CHECK(attn_memory_allocate(context, getPieceBytes(part), &pieces[piece]));

  memcpy(part->deviceStrides, part->strides, sizeof part->strides);
  if (part->pieceCount > 1) {
    uintptr_t first = (uintptr_t)pieces[0], second = (uintptr_t)pieces[1];
    if (first > second) {
      pieces[0] = (void *)second;
      pieces[1] = (void *)first;
    }
    part->deviceStrides[BATCH] =
        llabs((int64_t)(second - first)) / sizeof(Bf16);
    REQUIRE(part->deviceStrides[BATCH] > UINT32_MAX, "the batches are close");
  }

  for (int piece = 0; piece < part->pieceCount; ++piece)
    CHECK(attn_memory_upload(context, pieces[piece], getHostPiece(part, piece),
                             getPieceBytes(part)));
  return (attn_buffer){(Bf16 *)pieces[0] + part->offset, part->deviceStrides};
}

static void downloadAndFree(attn_context *context, const Part *part) {
  for (int piece = 0; piece < part->pieceCount; ++piece) {
    CHECK(attn_memory_download(context, getHostPiece(part, piece),
                               part->devicePieces[piece], getPieceBytes(part)));
    CHECK(attn_memory_free(context, part->devicePieces[piece]));
  }
}

/*===-- Ranks -------------------------------------------------------------===*/

typedef struct {
  int64_t index;
  const View *view;
  attn_context_params params;
} Rank;

static void *runRank(void *argument) {
  const Rank *rank = argument;
  attn_context *context;
  CHECK(attn_context_create(&rank->params, &context));

  Part parts[TENSORS];
  attn_buffer buffers[TENSORS];
  for (int tensor = 0; tensor < TENSORS; ++tensor) {
    Part *part = &parts[tensor];
    *part = layOut(tensor, rank->index, rank->view);
    if (tensor < OUT)
      fillArgument(part, tensor);
    buffers[tensor] = upload(context, part);
  }

  CHECK(model_main(context, extents, buffers, buffers + OUT));

  for (int tensor = 0; tensor < TENSORS; ++tensor) {
    const Part *part = &parts[tensor];
    downloadAndFree(context, part);
    if (tensor >= OUT) {
      checkResult(part, tensor);
      fprintf(stderr, "rank %ld: %ld elements are right\n", rank->index,
              countElements(part));
    }
    free(part->host);
  }
  CHECK(attn_context_destroy(context));
  return NULL;
}

static Rank describeRank(int64_t index, const View *view, bool onGpu) {
  Rank rank = {index, view, {.struct_size = sizeof rank.params}};
  if (onGpu) {
    int gpus;
    CHECK(attn_gpu_count(&gpus));
    REQUIRE(gpus > 0, "there is no GPU");
    rank.params.device = ATTN_DEVICE_CUDA;
    rank.params.gpu = (int)(index % gpus);
  } else if (view->distant) {
    rank.params.allocate = allocateSparsely;
    rank.params.deallocate = deallocateSparsely;
  }
  return rank;
}

#ifdef WITH_MPI
static void runAll(int64_t count, const View *view, bool onGpu) {
  /* In reverse order, so that taking MPI_COMM_WORLD instead would show. */
  int process;
  MPI_Comm reversed;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &process);
  MPI_Comm_split(MPI_COMM_WORLD, 0, -process, &reversed);

  Rank rank = describeRank(count - 1 - process, view, onGpu);
  CHECK(attn_communicator_create_mpi(&reversed, rank.params.device,
                                     ATTN_LOCAL_GPU,
                                     &rank.params.communicator));
  attn_communicator_info info = {.struct_size = sizeof info};
  CHECK(attn_communicator_describe(rank.params.communicator, &info));
  REQUIRE(info.rank == rank.index && info.gpu == (onGpu ? rank.params.gpu : -1),
          "this is rank %ld on GPU %ld", info.rank, info.gpu);
  runRank(&rank);
  CHECK(attn_communicator_destroy(rank.params.communicator));

  MPI_Comm_free(&reversed);
  MPI_Finalize();
  attn_communicator *late;
  REQUIRE(attn_communicator_create_mpi(NULL, ATTN_DEVICE_CPU, 0, &late) ==
              ATTN_INVALID_ARGUMENT,
          "a finalised MPI is not refused");
}
#else
static void runAll(int64_t count, const View *view, bool onGpu) {
  attn_communicator *communicators[MAX_RANKS];
  pthread_t threads[MAX_RANKS];
  Rank ranks[MAX_RANKS];
  REQUIRE(count <= MAX_RANKS, "the mesh has too many ranks");
  CHECK(attn_communicator_create_in_process(count, communicators));
  for (int64_t index = 0; index < count; ++index) {
    ranks[index] = describeRank(index, view, onGpu);
    ranks[index].params.communicator = communicators[index];
    REQUIRE(pthread_create(&threads[index], NULL, runRank, &ranks[index]) == 0,
            "cannot start a thread");
  }
  for (int64_t index = 0; index < count; ++index)
    pthread_join(threads[index], NULL);
  for (int64_t index = 0; index < count; ++index)
    CHECK(attn_communicator_destroy(communicators[index]));
}
#endif

static void runAsProcess(int64_t count, const View *view, int64_t index) {
  attn_nccl_id id = shareId(index);
  Rank rank = describeRank(index, view, /*onGpu=*/true);
  CHECK(attn_communicator_create_nccl(&id, count, index, rank.params.gpu,
                                      &rank.params.communicator));
  runRank(&rank);
  CHECK(attn_communicator_destroy(rank.params.communicator));
}

int main(int argc, char **argv) {
  const View *view = argc > 2 ? findView(argv[2]) : NULL;
  bool usesNccl = view && strcmp(argv[1], "nccl") == 0;
  REQUIRE(view && argc == 3 + usesNccl,
          "usage: cpu|cuda VIEW, or nccl VIEW RANK");

  computeReference();
  attn_program_info program = {.struct_size = sizeof program};
  CHECK(attn_program_describe(&model_program, &program));
  CHECK(attn_program_find_function(&model_program, "main", &function));
  if (usesNccl)
    runAsProcess(program.rank_count, view, atoi(argv[3]));
  else
    runAll(program.rank_count, view, strcmp(argv[1], "cuda") == 0);
  return 0;
}
