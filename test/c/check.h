/*===- check.h - What the C programs share ------------------------*- C -*-===*/

#ifndef ATTN_TEST_CHECK_H
#define ATTN_TEST_CHECK_H

#include "attn/runtime.h"

#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition, ...)                                                \
  do {                                                                         \
    if (!(condition)) {                                                        \
      fprintf(stderr, "error: " __VA_ARGS__);                                  \
      fputc('\n', stderr);                                                     \
      _Exit(1);                                                                \
    }                                                                          \
  } while (0)
#define CHECK(call)                                                            \
  REQUIRE((call) == ATTN_OK, "%s: %s", #call, attn_last_error())

/* Rank 0 writes the id to standard output, and the others read it from input.
 */
static inline attn_nccl_id shareId(int64_t rank) {
  attn_nccl_id id;
  if (rank == 0) {
    CHECK(attn_nccl_unique_id(&id));
    REQUIRE(fwrite(&id, sizeof id, 1, stdout) == 1 && fflush(stdout) == 0,
            "cannot write the id");
  } else {
    REQUIRE(fread(&id, sizeof id, 1, stdin) == 1, "cannot read the id");
  }
  return id;
}

#endif /* ATTN_TEST_CHECK_H */
