/* Independent chains of f32 multiply-adds on the widest vectors: as many as
 * hide the latency and still fit in registers. */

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

int flops_per_step(void) { return 2 * kLanes * kChains; }

/* Vectors as parameters keep Clang from splitting them in halves. */
static Vector run_chains(long steps, Vector factor) {
  Vector chains[kChains], total = {0};
  for (int i = 0; i < kChains; ++i)
    chains[i] = factor + (float)i;
  for (long step = 0; step < steps; ++step) {
#pragma GCC unroll 24
    for (int i = 0; i < kChains; ++i)
      chains[i] += chains[i] * factor;
  }
  for (int i = 0; i < kChains; ++i)
    total += chains[i];
  return total;
}

/* With a tiny factor, no value overflows or becomes subnormal. */
float run(long steps, float factor) {
  Vector factors;
  for (int lane = 0; lane < kLanes; ++lane)
    factors[lane] = factor / (float)(lane + 1);
  Vector lanes = run_chains(steps, factors);
  float total = 0;
  for (int lane = 0; lane < kLanes; ++lane)
    total += lanes[lane];
  return total;
}
