/*===- abi.h - What compiled libraries and the runtime agree on ---*- C -*-===*
 *
 * Internal: programs use attn/runtime.h. A runtime runs only libraries of its
 * own ATTN_ABI_VERSION, so every change to this file raises that number.
 *
 * Every field is one 64-bit word, which lets the compiler write a structure as
 * a list of words.
 *
 *===----------------------------------------------------------------------===*/

#ifndef ATTN_ABI_H
#define ATTN_ABI_H

#include "attn/types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* X(attn_element_type, name in the IR, name in NumPy, bytes) */
#define ATTN_FOR_EACH_ELEMENT_TYPE(X)                                          \
  X(ATTN_F16, "f16", "float16", 2)                                             \
  X(ATTN_BF16, "bf16", "bfloat16", 2)                                          \
  X(ATTN_F32, "f32", "float32", 4)                                             \
  X(ATTN_F64, "f64", "float64", 8)                                             \
  X(ATTN_I1, "i1", "bool", 1)                                                  \
  X(ATTN_I8, "i8", "int8", 1)                                                  \
  X(ATTN_I16, "i16", "int16", 2)                                               \
  X(ATTN_I32, "i32", "int32", 4)                                               \
  X(ATTN_I64, "i64", "int64", 8)                                               \
  X(ATTN_F8E4M3FN, "f8E4M3FN", "float8_e4m3fn", 1)

/*===-- What a library describes ------------------------------------------===*/

/* The name under which a library exports its `attn_program` for loaders. */
#define ATTN_PROGRAM_SYMBOL "attn_compiled_program"

/* One execution of a function's body on one rank.
 *
 * When a context first meets a call, the runtime makes a dry run of the body.
 * That moves no data and touches no device: it checks the extents, learns the
 * rank's parts and measures the workspace. Queries stop there. After a failure
 * every further call on the execution does nothing and yields null pointers and
 * zeroed views, so a body needs no error branches. */
typedef struct attn_rt_call attn_rt_call;

/* `extents` are those of attn_call. */
typedef void attn_rt_body(attn_rt_call *call, int64_t rank,
                          const int64_t *extents);

enum attn_rt_device_kind {
  ATTN_RT_CPU = 0,
  ATTN_RT_CUDA = 1,
  /* Like sm_90a: for GPUs of exactly the build's level,
   * which prefer it. */
  ATTN_RT_CUDA_EXACT = 2
};

enum attn_rt_cpu_level {
  ATTN_RT_CPU_BASELINE = 0,
  ATTN_RT_CPU_AVX2 = 1,   /* x86-64-v3 */
  ATTN_RT_CPU_AVX512 = 2, /* x86-64-v4 */
  ATTN_RT_CPU_AVX512_BF16 = 3
};

/* A function as compiled for one target. A device runs the build of its kind
 * with the highest level that it reaches and whose shared memory it has. Only
 * kernels may rely on the level: queries run the first body on any host. */
typedef struct attn_rt_target_build {
  const char *target;
  int64_t device_kind;
  int64_t level; /* An attn_rt_cpu_level, or a compute capability like 86. */
  int64_t shared_bytes; /* The most that any of its GPU kernels requests. */
  attn_rt_body *body;
} attn_rt_target_build;

typedef struct attn_rt_tensor {
  int64_t element_type;
  int64_t dim_count;
  const int64_t *shape; /* Of the whole tensor; may hold ATTN_DYNAMIC. */
  const char *sharding; /* As in the IR: "[{dp}, {}, {cp} zigzag, {}]". */
} attn_rt_tensor;

struct attn_function {
  const attn_program *program;
  const char *name;
  int64_t argument_count;
  int64_t result_count;
  const attn_rt_tensor *tensors; /* Arguments, then results. */
  int64_t build_count;
  const attn_rt_target_build *builds;
  /* For each result, the argument whose buffer it may be, or
   * -1. NULL means all -1. */
  const int64_t *shared_arguments;
  /* Whether it is a pipeline, in which the ranks of one stage
   * start exchanges that those of the others know nothing of. */
  int64_t has_stages;
  /* A hash of what it computes and sends, which ranks compare.
   * It does not depend on the target or on source locations. */
  int64_t fingerprint;
  /* The argument that has `attn.documents`, or -1. */
  int64_t documents_argument;
};

typedef struct attn_rt_axis {
  const char *name;
  int64_t size;
} attn_rt_axis;

struct attn_program {
  int64_t abi_version;
  int64_t axis_count; /* 0 without a mesh. */
  const attn_rt_axis *axes;
  int64_t function_count;
  const attn_function *const *functions;
  /* A hash of all its code. Another library may be loaded at the same address,
   * and this tells the two apart. With 0, the runtime remembers no dry run. */
  int64_t code_hash;
};

/*===-- What a body calls -------------------------------------------------===*/

/* Device memory. Strides are in elements and may be zero or negative. */
typedef struct attn_rt_view {
  void *data;
  int64_t element_bytes;
  int64_t dim_count;
  int64_t sizes[ATTN_MAX_DIMS];
  int64_t strides[ATTN_MAX_DIMS];
} attn_rt_view;

/* Declares the whole extents of an argument or result and this rank's part of
 * it, and fills `view` with the caller's buffer.
 *
 * Such a box lists the index sets of one dimension after the other, each in
 * ascending order. `runs` has their numbers, and NULL means one for each. */
ATTN_EXPORT void attn_rt_bind(attn_rt_call *call, int64_t tensor,
                              const int64_t *extents,
                              const attn_index_set *part, const int64_t *runs,
                              attn_rt_view *view);

/* These two answer from the call's documents, with pairs of a begin and an end.
 * `chunks` gets ATTN_MAX_RUNS of them, and `span` one. See the ops
 * `attn.balanced_part` and `attn.document_span`. */
ATTN_EXPORT void attn_rt_get_balanced_part(attn_rt_call *call, int64_t extent,
                                           int64_t parts, int64_t index,
                                           int64_t *chunks);
ATTN_EXPORT void attn_rt_get_document_span(attn_rt_call *call, int64_t position,
                                           int64_t first_entry,
                                           int64_t end_entry, int64_t length,
                                           int64_t *span);

/* Fails the call unless `low <= value <= high`. `subject` completes the message
 * "LOCATION: SUBJECT is VALUE, ...". */
ATTN_EXPORT void attn_rt_check(attn_rt_call *call, const char *location,
                               const char *subject, int64_t value, int64_t low,
                               int64_t high);

/* How a kernel fails its call: unless the 64-bit word at `address` is set
 * already, it stores `code` there. If the code has ATTN_RT_ALARM_STOPS, a GPU
 * kernel then traps. Otherwise it goes on, and stays inside its tensors. */
typedef struct attn_rt_alarm {
  int64_t address;
  int64_t code;
} attn_rt_alarm;

enum { ATTN_RT_ALARM_STOPS = 1 };

/* Fills an alarm that is reported as "LOCATION: MESSAGE". It
 * lasts as long as the context, so a CUDA graph may keep it. */
ATTN_EXPORT void attn_rt_get_alarm(attn_rt_call *call, const char *location,
                                   const char *message, attn_rt_alarm *alarm);

/* A piece of the workspace, aligned to 256 bytes. */
ATTN_EXPORT void *attn_rt_allocate(attn_rt_call *call, int64_t bytes);
ATTN_EXPORT void attn_rt_free(attn_rt_call *call, void *data);

ATTN_EXPORT void attn_rt_copy(attn_rt_call *call, const attn_rt_view *source,
                              const attn_rt_view *destination);

/* Returns where the device reads `bytes` of the library's
 * constant `data`, which is aligned to 16. `id` is a hash of the content. */
ATTN_EXPORT void *attn_rt_get_constant(attn_rt_call *call, int64_t id,
                                       const void *data, int64_t bytes);

/* `left` has the dimensions of the batch, of the rows and of
 * the depth; `right` those of the batch, the depth and the columns; `result`
 * those of the batch, the rows and the columns. There may be any number of
 * each. The result has the operands' type, or f32 if those are of 16 bits. */
typedef struct attn_rt_matmul {
  const attn_rt_view *left;
  const attn_rt_view *right;
  const attn_rt_view *result;
  int64_t type; /* An attn_element_type, of `left` and `right`. */
  int64_t result_type;
  int64_t batch_dims;
  int64_t row_dims;
  int64_t accumulates; /* Whether it adds to `result`. */
} attn_rt_matmul;

ATTN_EXPORT void attn_rt_multiply(attn_rt_call *call, const char *location,
                                  const attn_rt_matmul *matmul);

/* The GPU code of one build. */
typedef struct attn_rt_image {
  int64_t id; /* A hash of the content: an address may be reused. */
  const char *ptx;
  const void *cubin;
  /* Whether each kernel starts with `griddepcontrol.wait`, and so may be
   * launched before the one ahead of it has ended. */
  int64_t overlaps_launches;
} attn_rt_image;

/* Runs one block on a CPU thread and returns the scores that it computed.
 * `scratch` belongs to the thread and is aligned to 64 bytes. */
typedef int64_t attn_rt_cpu_kernel(const int64_t *parameters, int64_t block,
                                   void *scratch);

/* A CUDA tensor map of an operand that has four dimensions and
 * a row alignment of 16, for reading boxes of rows. A box's rows are swizzled
 * if they have 64 or 128 bytes. Where a batch or head stride is 0, the map has
 * only the index 0. */
typedef struct attn_rt_tensor_map {
  int64_t operand;
  int64_t box_rows;
  int64_t box_columns;
} attn_rt_tensor_map;

typedef struct attn_rt_kernel {
  const char *name;
  attn_rt_cpu_kernel *cpu;    /* NULL for a GPU. */
  const attn_rt_image *image; /* NULL for the CPU. */
  int64_t threads;            /* Per GPU block. */
  int64_t scratch_bytes;      /* Dynamic shared memory, or the CPU's scratch. */
  /* A GPU starts no more blocks of a persistent kernel than it has
   * multiprocessors, and they share out the rest. Its parameters start with the
   * maps and the address of a 32-bit counter that is zero, and that it leaves
   * at zero. */
  int64_t is_persistent;
  int64_t map_count;
  const attn_rt_tensor_map *maps;
} attn_rt_kernel;

enum attn_rt_access { ATTN_RT_READ = 1, ATTN_RT_WRITE = 2 };

typedef struct attn_rt_operand {
  const attn_rt_view *view;
  int64_t access; /* A set of attn_rt_access bits. */
  /* If not 0, the kernel needs the last dimension to be contiguous and every
   * row to start at a multiple of this many bytes. It always needs elements at
   * their natural alignment. Other views pass through a repacked copy. */
  int64_t row_alignment;
} attn_rt_operand;

/* Runs `blocks` blocks, possibly none, lowest number first; on a GPU they form
 * the x dimension of the grid. The kernel's parameters are 64-bit words: for
 * each operand its address and its `dim_count` strides, then the scalars. */
ATTN_EXPORT void attn_rt_launch(attn_rt_call *call, const char *location,
                                const attn_rt_kernel *kernel, int64_t blocks,
                                int64_t operand_count,
                                const attn_rt_operand *operands,
                                int64_t scalar_count, const int64_t *scalars);

/* How many blocks the device works on side by side, at least:
 * its threads or its multiprocessors. */
ATTN_EXPORT int64_t attn_rt_get_concurrency(attn_rt_call *call);

/* For a CPU kernel: returns once `*counter` is `turn`, which a
 * block with a lower number stores with release ordering. */
ATTN_EXPORT void attn_rt_await_turn(int32_t *counter, int32_t turn);

/* The general collective. Each member of a group
 * holds a box of a tensor (an index set per dimension) and wants another. */
typedef struct attn_rt_exchange attn_rt_exchange;

enum attn_rt_exchange_kind {
  ATTN_RT_SEND_RECV = 0,
  ATTN_RT_ALL_GATHER = 1, /* Members want what several others hold. */
  ATTN_RT_ALL_TO_ALL = 2,
  /* Every member contributes the same box, and the wanted boxes divide it. */
  ATTN_RT_REDUCE_SCATTER = 3,
  ATTN_RT_ALL_REDUCE = 4 /* Every member contributes and wants the same box. */
};

/* `source` stores the box that this rank holds and `destination` the one that
 * it wants. The held boxes are disjoint and together cover every wanted box.
 * The views are copied; the handle lasts until its wait. */
ATTN_EXPORT attn_rt_exchange *
attn_rt_exchange_create(attn_rt_call *call, const char *location, int64_t kind,
                        const attn_rt_view *source,
                        const attn_rt_view *destination);

/* An exchange whose held boxes are contributions, which may overlap and need
 * not cover. Each wanted element becomes the sum of the contributions to it in
 * ascending order of rank, or zero if there is none, with the same bits on
 * every run and rank. A group of one is a conversion and no collective.
 *
 * `kind` is ATTN_RT_REDUCE_SCATTER, ATTN_RT_ALL_REDUCE or, for any other boxes,
 * ATTN_RT_SEND_RECV. The types are attn_element_type values. Terms of bf16 or
 * f32 are added in f32, and rounded once, to nearest even, to f16, bf16 or f32.
 * Those of f64 stay so. */
ATTN_EXPORT attn_rt_exchange *attn_rt_exchange_create_sum(
    attn_rt_call *call, const char *location, int64_t kind,
    const attn_rt_view *source, int64_t source_type,
    const attn_rt_view *destination, int64_t destination_type);

/* Called for each member, this rank too, in ascending order of rank. The groups
 * of one exchange are translates of each other that tile the mesh. `runs` is as
 * for attn_rt_bind, for `held` and then for `wanted`, and the same for all. */
ATTN_EXPORT void attn_rt_exchange_add_member(attn_rt_exchange *exchange,
                                             int64_t rank,
                                             const attn_index_set *held,
                                             const attn_index_set *wanted,
                                             const int64_t *runs);

enum attn_rt_exchange_flag {
  /* It moves a chunk of a tensor. The held boxes need not cover a wanted one
   * that is copied, whose other elements are kept. */
  ATTN_RT_CHUNK = 1,
  /* It is a later chunk, which the statistics do not count as a call. */
  ATTN_RT_CONTINUES = 2,
  /* Attention runs beside it, and should keep most of the device. */
  ATTN_RT_BACKGROUND = 4
};

/* Between a start and its wait, other work may run. The members of a group
 * start, advance and wait for the same exchanges in the same order, also with
 * nothing to move. Starts with no other request between them share a kernel and
 * a transfer, and so do the exchanges of one wait, which may be NULL.
 *
 * An all-reduce has two halves. The second begins when it is advanced, or else
 * in its wait. */
ATTN_EXPORT void attn_rt_exchange_start(attn_rt_exchange *exchange,
                                        int64_t flags);
ATTN_EXPORT void attn_rt_exchange_advance(attn_rt_exchange *exchange);
ATTN_EXPORT void attn_rt_exchange_wait(attn_rt_call *call, int64_t count,
                                       attn_rt_exchange *const *exchanges);

/* Sends whole views to one rank, and receives as many from
 * another, which have their shapes but `size` in dimension `dim`. Only ranks
 * that have something for each other take part. A source may be freed before
 * the wait, but not written. */
typedef struct attn_rt_transfer attn_rt_transfer;
ATTN_EXPORT attn_rt_transfer *
attn_rt_transfer_start(attn_rt_call *call, const char *location, int64_t count,
                       const attn_rt_view *const *sources, int64_t to,
                       int64_t from, int64_t dim, int64_t size);

/* Fills `count` dense views, whose data the body frees. */
ATTN_EXPORT void attn_rt_transfer_wait(attn_rt_call *call,
                                       attn_rt_transfer *transfer,
                                       int64_t count, attn_rt_view *received);

#ifdef __cplusplus
}
#endif

#endif /* ATTN_ABI_H */
