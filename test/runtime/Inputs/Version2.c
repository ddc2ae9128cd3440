/*===- Version2.c - A library of ABI version 2 ----------------------------===*
 *
 * On two ranks, @main takes a ?xf32 vector that differs between them. Its first
 * result is the running sum of the other rank's, and its second the sum of
 * both. This spells out the words of that version, and must not follow changes
 * to attn/abi.h.
 *
 *===----------------------------------------------------------------------===*/

#include <stdint.h>

typedef int64_t Word;
#define AT(address) ((Word)(address))

enum { CPU = 0, F32 = 2, READ = 1, WRITE = 2, ALL_REDUCE = 4, VIEW_WORDS = 19 };

void attn_rt_bind(void *call, Word tensor, const Word *extents,
                  const Word *part, Word *view);
void attn_rt_check(void *call, const char *location, const char *subject,
                   Word value, Word low, Word high);
void attn_rt_free(void *call, void *data);
void attn_rt_launch(void *call, const char *location, const Word *kernel,
                    Word blocks, Word operandCount, const Word *operands,
                    Word scalarCount, const Word *scalars);
Word attn_rt_get_concurrency(void *call);
void attn_rt_await_turn(int32_t *counter, int32_t turn);
void *attn_rt_exchange_create_sum(void *call, const char *location, Word kind,
                                  const Word *source, Word sourceType,
                                  const Word *destination,
                                  Word destinationType);
void attn_rt_exchange_add_member(void *exchange, Word rank, const Word *held,
                                 const Word *wanted);
void attn_rt_exchange_start(void *exchange);
void attn_rt_exchange_wait(void *exchange);
void *attn_rt_transfer_start(void *call, const char *location, Word count,
                             const Word *const *sources, Word to, Word from,
                             Word dim, Word size);
void attn_rt_transfer_wait(void *call, void *transfer, Word count,
                           Word *received);

static Word accumulate(const Word *words, Word block, void *scratch) {
  const float *source = (const float *)words[0];
  float *sums = (float *)words[2];
  int32_t *counter = (int32_t *)words[4];
  attn_rt_await_turn(counter, (int32_t)block);
  sums[block * words[3]] =
      source[block * words[1]] + (block ? sums[(block - 1) * words[3]] : 0);
  __atomic_store_n(counter, block + 1, __ATOMIC_RELEASE);
  return 0;
}

static void body(void *call, Word rank, const Word *extents) {
  const char *location = "old.mlir:2:3";
  attn_rt_check(call, location, "the concurrency",
                attn_rt_get_concurrency(call), 1, 4096);
  Word whole[] = {0, 1, 1, extents[0]}, views[4][VIEW_WORDS];
  for (Word tensor = 0; tensor < 3; ++tensor)
    attn_rt_bind(call, tensor, extents, whole, views[tensor]);

  const Word *sources[] = {views[0]};
  void *transfer = attn_rt_transfer_start(call, location, 1, sources, 1 - rank,
                                          1 - rank, 0, extents[0]);
  attn_rt_transfer_wait(call, transfer, 1, views[3]);
  int32_t counter = 0;
  Word kernel[] = {AT("accumulate"), AT(accumulate), 0, 0, 0};
  Word operands[] = {AT(views[3]), READ, 0, AT(views[1]), WRITE, 0};
  Word scalars[] = {AT(&counter)};
  attn_rt_launch(call, location, kernel, extents[0], 2, operands, 1, scalars);
  attn_rt_free(call, (void *)views[3][0]);

  void *sum = attn_rt_exchange_create_sum(call, location, ALL_REDUCE, views[0],
                                          F32, views[2], F32);
  for (Word member = 0; member < 2; ++member)
    attn_rt_exchange_add_member(sum, member, whole, whole);
  attn_rt_exchange_start(sum);
  attn_rt_exchange_wait(sum);
}

/* A runtime that followed a later version's field would crash on this. */
enum { BEYOND = 8 };

extern const Word program[] __asm__("attn_compiled_program");

static const Word shape[] = {-1};
static const Word tensors[3][4] = {{F32, 1, AT(shape), AT("[{}]")},
                                   {F32, 1, AT(shape), AT("[{}]")},
                                   {F32, 1, AT(shape), AT("[{}]")}};
static const Word variant[] = {AT("cpu_baseline"), CPU, 0, 0, AT(body)};
static const Word function[] = {AT(program), AT("main"), 1,           2,
                                AT(tensors), 1,          AT(variant), BEYOND};
static const Word functions[] = {AT(function)};
static const Word axis[] = {AT("cp"), 2};

const Word program[] = {2, 1, AT(axis), 1, AT(functions), BEYOND};
