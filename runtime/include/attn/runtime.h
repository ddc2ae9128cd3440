/*===- runtime.h - Calling compiled attention programs ------------*- C -*-===*
 *
 * Errors. A function that can fail returns a status, sets the calling thread's
 * attn_last_error and leaves its outputs, which come last, unchanged.
 *
 * Ownership. What a create, wrap, open or allocate function yields belongs to
 * the caller, who passes it once to the matching destroy, close or free
 * function; those accept NULL. Everything else is borrowed: what a query yields
 * lasts as long as its library, and a stream, allocator or communicator must
 * outlast the contexts that use it.
 *
 * Threads. One thread at a time may use a context and its communicator. The
 * rest is thread-safe. No function changes the current CUDA context, and none
 * ends the process.
 *
 * Stability. Functions and values are only ever added. Set a structure's
 * `struct_size` to its `sizeof` and the fields that you do not need to zero;
 * later releases append fields.
 *
 *===----------------------------------------------------------------------===*/

#ifndef ATTN_RUNTIME_H
#define ATTN_RUNTIME_H

#include "attn/types.h"

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum attn_status {
  ATTN_OK = 0,
  ATTN_INVALID_ARGUMENT = 1,
  /* The driver, NCCL, MPI, a GPU or code for it is missing or too old. */
  ATTN_UNAVAILABLE = 2,
  ATTN_OUT_OF_MEMORY = 3,
  ATTN_DEVICE_ERROR = 4,
  /* A transfer failed, or a wait for another rank timed out. */
  ATTN_COMMUNICATION_ERROR = 5,
  /* The communicator was aborted, because of an earlier failure on any rank. */
  ATTN_ABORTED = 6,
  ATTN_INTERNAL_ERROR = 7,
  /* The check of attn_set_interrupt_check asked for it. */
  ATTN_INTERRUPTED = 8,
  ATTN_STATUS_FORCE_32_BITS = 0x7fffffff
} attn_status;

/* Describes this thread's latest failure. Valid until its next one. */
ATTN_EXPORT const char *attn_last_error(void);

/* The ABI version of the compiled libraries that this runtime runs. Others must
 * be compiled again. */
ATTN_EXPORT int64_t attn_runtime_abi_version(void);

/* Sets a function that this thread calls several times a second while it runs
 * kernels on the CPU, and once a second while it waits for another thread's
 * rank. Anything but 0 ends the call with ATTN_INTERRUPTED. NULL removes it. */
ATTN_EXPORT void attn_set_interrupt_check(int (*is_interrupted)(void *state),
                                          void *state);

/*===-- GPUs --------------------------------------------------------------===*/

typedef enum attn_device_kind {
  ATTN_DEVICE_CPU = 0,
  ATTN_DEVICE_CUDA = 1
} attn_device_kind;

/* Yields 0 where there is no CUDA driver or no GPU. */
ATTN_EXPORT attn_status attn_gpu_count(int *count);

/* Yields the compute capability as in a target's name: 86 for sm_86. */
ATTN_EXPORT attn_status attn_gpu_capability(int ordinal, int *capability);

/* Yields the GPU for which device or managed memory was allocated. */
ATTN_EXPORT attn_status attn_gpu_of_memory(const void *data, int *ordinal);

typedef struct attn_gpu_info {
  size_t struct_size;
  char name[256];
  int64_t memory_bytes;
  int64_t shared_bytes; /* The most shared memory that one block may have. */
  int64_t is_usable;    /* Whether attnc has kernels for it. */
} attn_gpu_info;

ATTN_EXPORT attn_status attn_gpu_describe(int ordinal, attn_gpu_info *info);

/*===-- Communicators -----------------------------------------------------===*/

/* One rank's connection to the others. A failed call aborts it for good, since
 * the ranks no longer agree on what comes next. */
typedef struct attn_communicator attn_communicator;

/* Fills `communicators` with one for each rank. The ranks are threads of this
 * process, all on the CPU or all on GPUs, which they may share. */
ATTN_EXPORT attn_status attn_communicator_create_in_process(
    int64_t rank_count, attn_communicator **communicators);

typedef struct attn_nccl_id {
  char bytes[128];
} attn_nccl_id;

/* One rank calls this and hands the id to the others. */
ATTN_EXPORT attn_status attn_nccl_unique_id(attn_nccl_id *id);

/* Joins the ranks that have the same id, each with a thread and a GPU of its
 * own, and returns when all have come. */
ATTN_EXPORT attn_status attn_communicator_create_nccl(
    const attn_nccl_id *id, int64_t rank_count, int64_t rank, int gpu,
    attn_communicator **communicator);

/* Borrows an `ncclComm_t`, which the runtime never aborts or destroys. After a
 * failure, abort it yourself before destroying the contexts that use it. Call
 * attn_communicator_abort first, or its unfinished transfers pass for done. */
ATTN_EXPORT attn_status
attn_communicator_wrap_nccl(void *nccl_comm, attn_communicator **communicator);

/* The n-th rank on a host takes the n-th GPU that it sees, counting round. */
#define ATTN_LOCAL_GPU (-1)

/* Joins the processes of an MPI communicator, all of which call this.
 * `mpi_comm` is the address of an `MPI_Comm`, or NULL for MPI_COMM_WORLD. The
 * caller initialises and finalises MPI, which may be Open MPI or MPICH.
 *
 * On the CPU, MPI carries the data and is called by whichever thread uses the
 * communicator. With CUDA it only helps to join the ranks by NCCL, on `gpu`. */
ATTN_EXPORT attn_status
attn_communicator_create_mpi(const void *mpi_comm, attn_device_kind device,
                             int gpu, attn_communicator **communicator);

/* Consecutive bytes of host memory, at least one, to or from another rank. */
typedef struct attn_message {
  int64_t peer;
  void *data;
  int64_t bytes;
} attn_message;

/* The caller's own way to move bytes between ranks on the CPU. Each function
 * returns NULL, or what went wrong in a text that lasts until the next call. */
typedef struct attn_transport {
  size_t struct_size;
  int64_t rank_count;
  int64_t rank;
  void *state;
  /* Starts sends and receives without waiting for a peer, and yields a handle.
   * Messages from one rank to another match in the order of their starts. */
  const char *(*start)(void *state, int64_t send_count,
                       const attn_message *sends, int64_t receive_count,
                       const attn_message *receives, void **transfer);
  /* Called once for each start that succeeded, also after a failure elsewhere.
   * Once it returns, the messages' memory is the runtime's again. */
  const char *(*wait)(void *state, void *transfer);
  /* If set, it takes the place of `wait`, and fails after `seconds` unless that
   * is 0. Without it, the communicator's timeout has no effect. */
  const char *(*wait_for)(void *state, void *transfer, double seconds);
} attn_transport;

ATTN_EXPORT attn_status attn_communicator_create_custom(
    const attn_transport *transport, attn_communicator **communicator);

typedef struct attn_communicator_info {
  size_t struct_size;
  int64_t rank_count;
  int64_t rank;
  int64_t gpu; /* With NCCL, the one that contexts must use, and else -1. */
  double timeout_seconds;
} attn_communicator_info;

ATTN_EXPORT attn_status attn_communicator_describe(
    const attn_communicator *communicator, attn_communicator_info *info);

/* Sets how long this rank waits for others in one collective before it aborts
 * the communicator; 0 means for ever. With NULL it sets the default for those
 * that are created later, which also limits the wait for the ranks to join.
 * Until then, that is the environment variable ATTN_TIMEOUT, or else 300. */
ATTN_EXPORT attn_status
attn_communicator_set_timeout(attn_communicator *communicator, double seconds);

/* Counts a call that this rank was to make, but gave up before attn_call. If
 * its peers gave up the same one, all go on. Otherwise the next call fails,
 * where it would have paired with the one that they are still in. */
ATTN_EXPORT attn_status
attn_communicator_skip_call(attn_communicator *communicator);

/* Makes this rank's present and future calls fail with ATTN_ABORTED, and those
 * of its peers in this process unless it is wrapped. MPI tells its peers when
 * the communicator is next used or destroyed. Any thread may call it. */
ATTN_EXPORT void attn_communicator_abort(attn_communicator *communicator);

ATTN_EXPORT attn_status
attn_communicator_destroy(attn_communicator *communicator);

/*===-- Contexts ----------------------------------------------------------===*/

/* A rank's device, stream and workspace. */
typedef struct attn_context attn_context;

/* Calls `task` for ranges that cover [0, count), each on a thread of its own as
 * far as there are any, and waits. The calling thread gets the range with 0. */
typedef void (*attn_parallel_for)(int64_t count,
                                  void (*task)(int64_t begin, int64_t end,
                                               void *state),
                                  void *state);

typedef struct attn_context_params {
  size_t struct_size;
  attn_device_kind device;
  /* CUDA: the ordinal of the GPU, whose primary context is used. */
  int gpu;
  /* CUDA: a CUstream or cudaStream_t. With NULL the context creates its own, so
   * pass CU_STREAM_LEGACY for the default stream. */
  void *stream;
  /* CPU: 0 shares the cores equally among the ranks that compete for them. */
  int64_t threads;
  /* NULL for a program with one rank. */
  attn_communicator *communicator;
  /* The source of all device memory; give both functions or neither. `allocate`
   * returns a multiple of 256, or NULL. No queued work uses what is freed. */
  void *(*allocate)(void *allocator_state, size_t bytes);
  void (*deallocate)(void *allocator_state, void *data);
  void *allocator_state;
  /* CUDA: queued work can fail, in a kernel's check or for want of a peer. That
   * stops the GPU and loses its CUDA context, so that no later work uses the
   * wrong data. Set this to keep the GPU running, if you use no result before
   * attn_context_synchronize has succeeded on all ranks. It is implied for a
   * single rank on the context's own stream, and void on a lent stream. */
  int64_t confirms_results;
  /* CPU: lends a framework's threads, which would otherwise compete with the
   * context's own. `count` is at most `threads`. */
  attn_parallel_for parallel_for;
} attn_context_params;

/* With NULL for `params`, the context is one rank on all cores of the CPU. */
ATTN_EXPORT attn_status attn_context_create(const attn_context_params *params,
                                            attn_context **context);

/* Waits for the context's work first. */
ATTN_EXPORT attn_status attn_context_destroy(attn_context *context);

/* Waits for the context's work, and reports what went wrong in it. */
ATTN_EXPORT attn_status attn_context_synchronize(attn_context *context);

/* Device memory for callers that have no other way to it. Freeing, uploading
 * and downloading follow the context's earlier work and return when done. */
ATTN_EXPORT attn_status attn_memory_allocate(attn_context *context,
                                             size_t bytes, void **data);
ATTN_EXPORT attn_status attn_memory_free(attn_context *context, void *data);
ATTN_EXPORT attn_status attn_memory_upload(attn_context *context, void *device,
                                           const void *host, size_t bytes);
ATTN_EXPORT attn_status attn_memory_download(attn_context *context, void *host,
                                             const void *device, size_t bytes);

/*===-- Libraries and what they hold --------------------------------------===*/

/* A compiled library that was loaded by path instead of being linked. */
typedef struct attn_library attn_library;

ATTN_EXPORT attn_status attn_library_open(const char *path,
                                          attn_library **library);
ATTN_EXPORT const attn_program *
attn_library_program(const attn_library *library);
ATTN_EXPORT attn_status attn_library_close(attn_library *library);

typedef struct attn_program_info {
  size_t struct_size;
  int64_t abi_version;
  int64_t rank_count; /* Ranks are numbered row-major over the mesh's axes. */
  int64_t axis_count;
  int64_t function_count;
} attn_program_info;

ATTN_EXPORT attn_status attn_program_describe(const attn_program *program,
                                              attn_program_info *info);
ATTN_EXPORT attn_status attn_program_axis(const attn_program *program,
                                          int64_t index, const char **name,
                                          int64_t *size);
ATTN_EXPORT attn_status attn_program_function(const attn_program *program,
                                              int64_t index,
                                              const attn_function **function);
ATTN_EXPORT attn_status
attn_program_find_function(const attn_program *program, const char *name,
                           const attn_function **function);

typedef struct attn_function_info {
  size_t struct_size;
  const char *name;
  int64_t argument_count;
  int64_t result_count;
  /* How many values `extents` below starts with: the global one for each
   * dynamic dimension of the arguments, in order. */
  int64_t extent_count;
  /* Has bit `1 << kind` for each attn_device_kind that there is code for. */
  int64_t device_kinds;
  /* The argument that has `attn.documents`, or -1. Like the extents, it decides
   * parts and messages, so all its elements follow them in `extents`. Its
   * buffer is not read. */
  int64_t documents_argument;
} attn_function_info;

ATTN_EXPORT attn_status attn_function_describe(const attn_function *function,
                                               attn_function_info *info);

typedef struct attn_element_info {
  size_t struct_size;
  const char *name;       /* As in the IR: "bf16". */
  const char *numpy_name; /* "bfloat16" */
  int64_t bytes;
} attn_element_info;

/* Types are numbered from 0 without gaps. It fails for one past the last. */
ATTN_EXPORT attn_status attn_element_describe(int64_t type,
                                              attn_element_info *info);

typedef struct attn_tensor_info {
  size_t struct_size;
  attn_element_type element_type;
  int64_t element_bytes;
  int64_t dim_count;
  const int64_t *shape; /* Of the whole tensor; may hold ATTN_DYNAMIC. */
  const char *sharding; /* As in the IR: "[{dp}, {}, {cp} zigzag, {}]". */
  /* The argument whose buffer a result is declared to share, or else -1. */
  int64_t shared_argument;
} attn_tensor_info;

/* `tensor` counts through the arguments, then through the results. */
ATTN_EXPORT attn_status attn_function_tensor(const attn_function *function,
                                             int64_t tensor,
                                             attn_tensor_info *info);

typedef struct attn_part_info {
  size_t struct_size;
  int64_t whole_shape[ATTN_MAX_DIMS];
  int64_t local_shape[ATTN_MAX_DIMS];
  attn_index_set positions[ATTN_MAX_DIMS];
  int64_t bytes; /* Of the part, stored densely. */
  /* A `balanced` dimension holds several sets, one after the other, of which
   * `positions` is the first. Those that a dimension does not need are empty.
   */
  attn_index_set runs[ATTN_MAX_DIMS][ATTN_MAX_RUNS];
} attn_part_info;

/* Says which part of a tensor a rank holds. It needs no device. */
ATTN_EXPORT attn_status attn_function_part(const attn_function *function,
                                           int64_t tensor,
                                           const int64_t *extents, int64_t rank,
                                           attn_part_info *info);

/*===-- Calls -------------------------------------------------------------===*/

/* Runs one rank of a function; every rank makes the same calls in the same
 * order. Results must not overlap each other or the arguments, except that a
 * result may be the very buffer of its `shared_argument`, which is then updated
 * in place. The data of an empty part may be NULL.
 *
 * On a GPU the work is only queued on the context's stream. Once a context has
 * made a call, repeating it neither allocates nor waits for the device. A lost
 * peer, or a check that a kernel fails, then shows in attn_context_synchronize
 * or in a later call. Such a repeat can be captured in a CUDA graph, if any
 * peers use NCCL and capture theirs too. Destroy the graph before the context
 * and the communicator.
 *
 * In a communicator's first call, all ranks wait for each other and compare the
 * program, the mesh, the extents and the documents. Later, those that exchange
 * data compare.
 */
ATTN_EXPORT attn_status attn_call(const attn_function *function,
                                  attn_context *context, const int64_t *extents,
                                  const attn_buffer *arguments,
                                  const attn_buffer *results);

/* What a framework with streams and an allocator of its own lends to a call. */
typedef struct attn_call_options {
  size_t struct_size;
  /* CUDA: takes the place of the context's stream unless it is NULL. Waiting
   * for it is the caller's job. */
  void *stream;
  /* At a multiple of 256, and as large as attn_call_workspace says. Later work
   * on the stream may reuse it. */
  void *workspace;
  int64_t workspace_bytes;
} attn_call_options;

/* Like attn_call, but leaves the context's own workspace alone. */
ATTN_EXPORT attn_status attn_call_with(const attn_function *function,
                                       attn_context *context,
                                       const int64_t *extents,
                                       const attn_buffer *arguments,
                                       const attn_buffer *results,
                                       const attn_call_options *options);

/* Yields the workspace that a call needs. NULL for `arguments` or `results`
 * stands for dense and aligned buffers. */
ATTN_EXPORT attn_status attn_call_workspace(const attn_function *function,
                                            attn_context *context,
                                            const int64_t *extents,
                                            const attn_buffer *arguments,
                                            const attn_buffer *results,
                                            int64_t *bytes);

/* In place of a figure that the device does not count. */
#define ATTN_NOT_COUNTED (-1)

typedef struct attn_statistics {
  size_t struct_size;
  int64_t bytes_received;  /* Payload that arrives from other ranks. */
  int64_t peak_bytes;      /* Arguments, results and temporaries. */
  int64_t scores_computed; /* ATTN_NOT_COUNTED on a GPU. */
  /* Collectives, by kind. */
  int64_t all_reduce;
  int64_t all_gather;
  int64_t reduce_scatter;
  int64_t all_to_all;
  int64_t send_recv;
  int64_t bytes_copied;   /* Within the rank, packing for messages included. */
  int64_t allocations;    /* Of device memory. */
  int64_t modules_loaded; /* GPU code that the driver loaded or compiled. */
} attn_statistics;

/* Describes the context's latest successful call. */
ATTN_EXPORT attn_status attn_context_statistics(const attn_context *context,
                                                attn_statistics *statistics);

/*===-- Teams -------------------------------------------------------------===*/

/* All ranks of a mesh as threads of this process, each with a communicator and
 * a context. After a failure those are aborted, so create a new team. */
typedef struct attn_team attn_team;

/* With no `gpus` the ranks run on the CPU. With one for each rank they use
 * NCCL, if that is installed. With fewer, neighbouring ranks share one. All
 * contexts start from `params`, which may be NULL; the team sets their device,
 * communicator and `confirms_results`. */
ATTN_EXPORT attn_status attn_team_create(int64_t rank_count, int64_t gpu_count,
                                         const int *gpus,
                                         const attn_context_params *params,
                                         attn_team **team);

ATTN_EXPORT attn_status attn_team_destroy(attn_team *team);

typedef struct attn_member_info {
  size_t struct_size;
  attn_context *context;
  attn_communicator *communicator;
  int64_t gpu; /* -1 on the CPU. */
} attn_member_info;

ATTN_EXPORT attn_status attn_team_member(const attn_team *team, int64_t rank,
                                         attn_member_info *info);

/* Calls `step` for all ranks at once, for rank 0 on this thread, and waits for
 * them. A step that fails stops the others, and the team reports its cause:
 * `*message` if the step sets that, and else its thread's last error. */
ATTN_EXPORT attn_status attn_team_run(attn_team *team,
                                      attn_status (*step)(void *state,
                                                          int64_t rank,
                                                          const char **message),
                                      void *state);

/* Makes a call on every rank, and waits for the results. `buffers` holds rank
 * 0's arguments and results, then rank 1's, and so on. */
ATTN_EXPORT attn_status attn_team_call(attn_team *team,
                                       const attn_function *function,
                                       const int64_t *extents,
                                       const attn_buffer *buffers);

#ifdef __cplusplus
}
#endif

#endif /* ATTN_RUNTIME_H */
