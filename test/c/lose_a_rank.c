/*===- lose_a_rank.c - Two NCCL ranks, of which one goes wrong ------------===*
 *
 *   lose_a_rank RANK FAULT
 *
 * Rank 1 "dies", "stalls" or "differs" after a first call, or "starts-wrong".
 * A rank that sees an error prints it, cleans up and says that it survived.
 *
 *===----------------------------------------------------------------------===*/

#define _DEFAULT_SOURCE /* For SIGKILL and SIGSTOP. */

#include "check.h"
#include "libmodel.h"

#include <signal.h>
#include <string.h>

enum { ARGUMENTS = 4, TENSORS = 8, TENSOR_BYTES = 1 << 16 };

static attn_context *context;
static attn_buffer buffers[TENSORS];

static attn_status call(int64_t length) {
  int64_t extents[] = {length, length, length, length};
  attn_status status =
      model_main(context, extents, buffers, buffers + ARGUMENTS);
  return status ? status : attn_context_synchronize(context);
}

static attn_status provoke(attn_communicator *communicator, const char *fault,
                           int isAtFault) {
  int64_t length = isAtFault ? 24 : 16;
  if (strcmp(fault, "starts-wrong") == 0)
    return call(length);
  attn_status status = call(16);
  if (status != ATTN_OK)
    return status;
  if (strcmp(fault, "differs") == 0)
    return call(length);
  CHECK(attn_communicator_set_timeout(communicator, 3));
  if (isAtFault)
    raise(strcmp(fault, "dies") == 0 ? SIGKILL : SIGSTOP);
  return call(16);
}

int main(int argc, char **argv) {
  REQUIRE(argc == 3, "usage: RANK FAULT");
  int rank = atoi(argv[1]), gpus;
  CHECK(attn_gpu_count(&gpus));
  REQUIRE(gpus > 0, "there is no GPU");
  attn_context_params params = {.struct_size = sizeof params,
                                .device = ATTN_DEVICE_CUDA,
                                .gpu = rank % gpus};
  attn_nccl_id id = shareId(rank);
  CHECK(attn_communicator_create_nccl(&id, 2, rank, params.gpu,
                                      &params.communicator));
  CHECK(attn_context_create(&params, &context));
  static const char zeros[TENSOR_BYTES];
  for (int tensor = 0; tensor < TENSORS; ++tensor) {
    void **data = &buffers[tensor].data;
    CHECK(attn_memory_allocate(context, TENSOR_BYTES, data));
    CHECK(attn_memory_upload(context, *data, zeros, TENSOR_BYTES));
  }

  REQUIRE(provoke(params.communicator, argv[2], rank == 1) != ATTN_OK,
          "the fault went unnoticed");
  fprintf(stderr, "rank %d reports: %s\n", rank, attn_last_error());
  /* A GPU that has been stopped fails these too, but they have to return. */
  attn_context_destroy(context);
  attn_communicator_destroy(params.communicator);
  fprintf(stderr, "rank %d survived\n", rank);
  return 0;
}
