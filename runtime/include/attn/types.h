/*===- types.h - Values shared by callers, runtime and libraries --*- C -*-===*/

#ifndef ATTN_TYPES_H
#define ATTN_TYPES_H

#include <stdint.h>

/* The version of attn/abi.h. A runtime loads only libraries of its own. */
#define ATTN_ABI_VERSION 7

/* The most dimensions that a tensor may have. */
#define ATTN_MAX_DIMS 8

/* The most index sets that a part has along one dimension. */
#define ATTN_MAX_RUNS 4

/* A dimension whose extent is given with each call. */
#define ATTN_DYNAMIC (-1)

#define ATTN_EXPORT __attribute__((visibility("default")))

typedef enum attn_element_type {
  ATTN_F16 = 0,
  ATTN_BF16 = 1,
  ATTN_F32 = 2,
  ATTN_F64 = 3,
  ATTN_I1 = 4, /* One byte, 0 or 1. */
  ATTN_I8 = 5,
  ATTN_I16 = 6,
  ATTN_I32 = 7,
  ATTN_I64 = 8,
  ATTN_F8E4M3FN = 9 /* No infinity, and one NaN of each sign. */
} attn_element_type;

/* The global positions that a rank holds along one dimension, ascending: local
 * index l, below `count`, is `start + (l / block) * stride + l % block`.
 * `1 <= block <= stride` always holds; equal values mean consecutive positions.
 */
typedef struct attn_index_set {
  int64_t start;
  int64_t block;
  int64_t stride;
  int64_t count;
} attn_index_set;

/* A rank's part of an argument or result, in its device's memory. */
typedef struct attn_buffer {
  void *data;
  /* One per dimension, in elements. NULL means dense and row-major. */
  const int64_t *strides;
} attn_buffer;

typedef struct attn_program attn_program;
typedef struct attn_function attn_function;

#endif /* ATTN_TYPES_H */
