/* Loops that do nothing but multiply, or read. Products are in independent
 * chains on the widest vectors: as many as hide the latency and still fit in
 * registers. */

#ifdef __AVX512BF16__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
enum { kLanes = 16, kChains = 24 };
#elif defined(__AVX__)
enum { kLanes = 8, kChains = 12 };
#elif defined(__aarch64__)
enum { kLanes = 4, kChains = 24 };
#else
enum { kLanes = 4, kChains = 12 };
#endif

typedef float Vector __attribute__((vector_size(kLanes * sizeof(float))));

/* With `pairs`, a lane multiplies two numbers of bf16, if that is possible. */
int flops_per_step(int pairs) {
#ifdef __AVX512BF16__
  if (pairs)
    return 4 * kLanes * kChains;
#endif
  return 2 * kLanes * kChains;
}

static float add_lanes(Vector lanes) {
  float total = 0;
  for (int lane = 0; lane < kLanes; ++lane)
    total += lanes[lane];
  return total;
}

/* Vectors as parameters keep Clang from splitting them in halves. */
static Vector run_chains(long steps, Vector factor, int pairs) {
  Vector chains[kChains], total = {0};
  for (int i = 0; i < kChains; ++i)
    chains[i] = factor + (float)i;
#ifdef __AVX512BF16__
  for (; pairs && steps > 0; --steps) {
#pragma GCC unroll 24
    for (int i = 0; i < kChains; ++i)
      chains[i] =
          _mm512_dpbf16_ps(chains[i], (__m512bh)factor, (__m512bh)factor);
  }
#endif
  for (; steps > 0; --steps) {
#pragma GCC unroll 24
    for (int i = 0; i < kChains; ++i)
      chains[i] += chains[i] * factor;
  }
  for (int i = 0; i < kChains; ++i)
    total += chains[i];
  return total;
}

/* With a tiny factor, no value overflows or becomes subnormal. */
float multiply(long steps, float factor, int pairs) {
  Vector factors;
  for (int lane = 0; lane < kLanes; ++lane)
    factors[lane] = factor / (float)(lane + 1);
  return add_lanes(run_chains(steps, factors, pairs));
}

/* Several streams at once keep more reads in flight than one does. */
float read_all(const Vector *data, long bytes) {
  enum { kStreams = 4 };
  long count = bytes / sizeof(Vector) / kStreams;
  Vector total = {0};
  for (long i = 0; i < count; ++i)
    total +=
        data[i] + data[count + i] + data[2 * count + i] + data[3 * count + i];
  return add_lanes(total);
}
