/*===- Gather.c - A compiled library, written by hand ---------------------===*
 *
 * @main takes a ?x4xbf16 matrix that is striped over RANKS ranks, and returns
 * it replicated.
 *
 *===----------------------------------------------------------------------===*/

#include "attn/abi.h"
#include "attn/runtime.h"

static void body(attn_rt_call *call, int64_t rank, const int64_t *extents) {
  const char *location = "gather.mlir:2:3";
  int64_t rows = extents[0], shape[] = {rows, 4};
  attn_rt_check(call, location, "the number of rows", rows, 0, 4096);

  attn_index_set whole[] = {{0, 1, 1, rows}, {0, 1, 1, 4}}, parts[RANKS][2];
  for (int64_t part = 0; part < RANKS; ++part) {
    int64_t count = (rows - part + RANKS - 1) / RANKS;
    parts[part][0] = (attn_index_set){part, 1, RANKS, count};
    parts[part][1] = whole[1];
  }
  attn_rt_view source, destination;
  attn_rt_bind(call, 0, shape, parts[rank], NULL, &source);
  attn_rt_bind(call, 1, shape, whole, NULL, &destination);

  attn_rt_exchange *exchange = attn_rt_exchange_create(
      call, location, ATTN_RT_ALL_GATHER, &source, &destination);
  for (int64_t member = 0; member < RANKS; ++member)
    attn_rt_exchange_add_member(exchange, member, parts[member], whole, NULL);
  attn_rt_exchange_start(exchange, 0);
  attn_rt_exchange_wait(call, 1, &exchange);
}

extern const attn_program program __asm__(ATTN_PROGRAM_SYMBOL);

static const int64_t matrix[] = {ATTN_DYNAMIC, 4};
static const attn_rt_tensor tensors[] = {
    {ATTN_BF16, 2, matrix, "[{cp} striped, {}]"},
    {ATTN_BF16, 2, matrix, "[{}, {}]"}};
static const attn_rt_target_build builds[] = {
    {"cpu", ATTN_RT_CPU, ATTN_RT_CPU_BASELINE, 0, body},
    {"sm_80", ATTN_RT_CUDA, 80, 0, body}};
static const attn_function function = {&program, "main", 1, 1, tensors, 2,
                                       builds,   NULL,   0, 0, -1};
static const attn_function *const functions[] = {&function};
static const attn_rt_axis axis = {"cp", RANKS};

const attn_program program = {ATTN_ABI_VERSION, 1, &axis, 1, functions, RANKS};
