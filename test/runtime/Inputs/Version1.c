/*===- Version1.c - A library of ABI version 1 ----------------------------===*
 *
 * @main doubles a ?xi64 vector. This spells out the words of that version, and
 * must not follow changes to attn/abi.h.
 *
 *===----------------------------------------------------------------------===*/

#include <stdint.h>

typedef int64_t Word;
#define AT(address) ((Word)(address))

enum { CPU = 0, I64 = 8, READ = 1, WRITE = 2, VIEW_WORDS = 19 };

void attn_rt_bind(void *call, Word tensor, const Word *extents,
                  const Word *part, Word *view);
void attn_rt_launch(void *call, const char *location, const Word *kernel,
                    Word blocks, Word operandCount, const Word *operands,
                    Word scalarCount, const Word *scalars);

static Word multiply(const Word *words, Word block, void *scratch) {
  const Word *source = (const Word *)words[0];
  Word *destination = (Word *)words[2];
  destination[block * words[3]] = source[block * words[1]] * words[4];
  return 0;
}

static void body(void *call, Word rank, const Word *extents) {
  Word whole[] = {0, 1, 1, extents[0]}, views[2][VIEW_WORDS], factor = 2;
  attn_rt_bind(call, 0, extents, whole, views[0]);
  attn_rt_bind(call, 1, extents, whole, views[1]);
  Word kernel[] = {AT("multiply"), AT(multiply), 0, 0, 0};
  Word operands[] = {AT(views[0]), READ, 0, AT(views[1]), WRITE, 0};
  attn_rt_launch(call, "double.mlir:2:3", kernel, extents[0], 2, operands, 1,
                 &factor);
}

extern const Word program[] __asm__("attn_compiled_program");

static const Word shape[] = {-1};
static const Word tensors[2][4] = {{I64, 1, AT(shape), AT("[{}]")},
                                   {I64, 1, AT(shape), AT("[{}]")}};
static const Word variant[] = {AT("cpu_baseline"), CPU, 0, 0, AT(body)};
static const Word function[] = {AT(program), AT("main"), 1,          1,
                                AT(tensors), 1,          AT(variant)};
static const Word functions[] = {AT(function)};

const Word program[] = {1, 0, 0, 1, AT(functions)};
