// O = round(Q K^T) V at head size 64, scheduled as FlashAttention-3 is: a
// persistent block, one producer thread, consumers that take turns, and O
// staged where Q was. CONSUMERS is their number, and OMIT names a step to leave
// out.

#define DEVICE static __attribute__((device, always_inline)) inline
#define PTX(...) asm volatile(__VA_ARGS__ : "memory")

enum Step {
  Nothing,
  InitBarrier,
  StageWait,
  ValueWait,
  ScoreWait,
  ProductWait,
  ProxyFence,
  StagingBarrier,
  StoreWait,
  FirstTurn
};

struct alignas(64) Map {
  char bytes[128];
};

constexpr unsigned stages = 2, tileBytes = 64 * 64 * 2;
constexpr unsigned turnBarrier = 1, stagingBarrier = turnBarrier + CONSUMERS;

extern __attribute__((shared, aligned(1024))) char memory[];

struct Layout {
  unsigned q, k = q + CONSUMERS * tileBytes, v = k + stages * tileBytes;
  unsigned qFull = v + stages * tileBytes, qEmpty = qFull + 8;
  unsigned kFull = qEmpty + 8, vFull = kFull + 8 * stages;
  unsigned empty = vFull + 8 * stages;
};

DEVICE bool elect() {
  unsigned isElected;
  asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p; }"
               : "=r"(isElected));
  return isElected;
}

DEVICE void create(unsigned barrier, unsigned count) {
  PTX("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(count));
}

DEVICE void wait(unsigned barrier, unsigned phase) {
  PTX("{ .reg .pred p; WAIT: mbarrier.try_wait.parity.acquire.cta.shared::cta"
      ".b64 p, [%0], %1, 1000; @!p bra WAIT; }" ::"r"(barrier),
      "r"(phase % 2));
}

DEVICE void arrive(unsigned barrier) {
  PTX("mbarrier.arrive.release.cta.shared::cta.b64 _, [%0];" ::"r"(barrier));
}

DEVICE void load(unsigned to, const Map &map, unsigned row, unsigned barrier) {
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier),
      "n"(tileBytes));
  PTX("cp.async.bulk.tensor.2d.shared::cta.global.tile.mbarrier::complete_tx::"
      "bytes"
      ".L2::cache_hint [%0], [%1, {0, %2}], [%3], %4;" ::"r"(to),
      "l"(&map), "r"(row), "r"(barrier), "l"(0x1000000000000000ul));
}

DEVICE unsigned long describe(unsigned address) {
  return address >> 4 | 1ul << 16 | 64ul << 32 | 1ul << 62;
}

DEVICE unsigned pack(float low, float high) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

/// Keeps the compiler from moving arithmetic across a fence or a wait.
template <typename T, int Count>
DEVICE void pin(T (&values)[Count]) {
#pragma unroll
  for (T &value : values)
    if constexpr (__is_same(T, float))
      asm volatile("" : "+f"(value));
    else
      asm volatile("" : "+r"(value));
}

#define EIGHT(d, i)                                                            \
  "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]),  \
      "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])
#define WGMMA(d, operands, ...)                                                \
  PTX("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0, %1, %2, %3, "   \
      "%4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, "  \
      "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, "           \
      "%31}, " operands : EIGHT(d, 0),                                         \
      EIGHT(d, 8), EIGHT(d, 16), EIGHT(d, 24) : __VA_ARGS__)

DEVICE void startScores(float (&s)[32], unsigned q, unsigned k) {
  PTX("wgmma.fence.sync.aligned;" ::);
  WGMMA(s, "%32, %33, 0, 1, 1, 0, 0;", "l"(describe(q)), "l"(describe(k)));
#pragma unroll
  for (unsigned i = 32; i < 128; i += 32)
    WGMMA(s, "%32, %33, 1, 1, 1, 0, 0;", "l"(describe(q + i)),
          "l"(describe(k + i)));
  PTX("wgmma.commit_group.sync.aligned;" ::);
}

DEVICE void startProduct(float (&o)[32], unsigned (&p)[16], unsigned v) {
  pin(o), pin(p);
  PTX("wgmma.fence.sync.aligned;" ::);
#pragma unroll
  for (unsigned i = 0; i < 16; i += 4)
    WGMMA(o, "{%32, %33, %34, %35}, %36, 1, 1, 1, 1;", "r"(p[i]), "r"(p[i + 1]),
          "r"(p[i + 2]), "r"(p[i + 3]), "l"(describe(v + 512 * i)));
  PTX("wgmma.commit_group.sync.aligned;" ::);
}

DEVICE void round(unsigned (&p)[16], float (&s)[32]) {
  pin(s);
#pragma unroll
  for (unsigned i = 0; i < 16; ++i)
    p[i] = pack(s[2 * i], s[2 * i + 1]);
}

DEVICE void produce(Layout at, const Map &q, const Map &k, const Map &v,
                    unsigned tiles, unsigned steps) {
  PTX("prefetch.tensormap [%0];" ::"l"(&q));
  unsigned item = 0, visit = 0;
  for (unsigned tile = __nvvm_read_ptx_sreg_ctaid_x(); tile < tiles;
       tile += __nvvm_read_ptx_sreg_nctaid_x(), ++visit) {
    wait(at.qEmpty, visit + 1);
    for (unsigned i = 0; i < CONSUMERS; ++i)
      load(at.q + i * tileBytes, q, 64 * (tile * CONSUMERS + i), at.qFull);
    for (unsigned step = 0; step < steps; ++step, ++item) {
      unsigned stage = item % stages;
      if (OMIT != StageWait)
        wait(at.empty + 8 * stage, item / stages + 1);
      load(at.k + stage * tileBytes, k, 64 * step, at.kFull + 8 * stage);
      load(at.v + stage * tileBytes, v, 64 * step, at.vFull + 8 * stage);
    }
  }
}

DEVICE void store(unsigned (&o)[16], unsigned staging, const Map &out,
                  unsigned row, unsigned group, unsigned thread) {
  unsigned line = thread / 32 * 16 + thread % 16;
#pragma unroll
  for (unsigned i = 0; i < 4; ++i) {
    unsigned chunk = (2 * i + thread % 32 / 16) ^ line % 8;
    PTX("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::
            "r"(staging + 128 * line + 16 * chunk),
        "r"(o[4 * i]), "r"(o[4 * i + 1]), "r"(o[4 * i + 2]), "r"(o[4 * i + 3]));
  }
  if (OMIT != ProxyFence)
    PTX("fence.proxy.async.shared::cta;" ::);
  if (OMIT != StagingBarrier)
    PTX("bar.sync %0, 128;" ::"r"(stagingBarrier + group));
  if (thread != 0)
    return;
  PTX("cp.async.bulk.tensor.2d.global.shared::cta.tile.bulk_group [%0, {0, "
      "%1}], [%2];" ::"l"(&out),
      "r"(row), "r"(staging));
  PTX("cp.async.bulk.commit_group;" ::);
  if (OMIT != StoreWait)
    PTX("cp.async.bulk.wait_group.read 0;" ::);
}

DEVICE void consume(Layout at, const Map &out, unsigned tiles, unsigned steps,
                    unsigned group, unsigned thread) {
  unsigned q = at.q + group * tileBytes, item = 0, visit = 0;
  auto passTurn = [&] {
    PTX("bar.arrive %0, 256;" ::"r"(turnBarrier + (group + 1) % CONSUMERS));
  };
  if (group == CONSUMERS - 1 && OMIT != FirstTurn)
    passTurn();
  for (unsigned tile = __nvvm_read_ptx_sreg_ctaid_x(); tile < tiles;
       tile += __nvvm_read_ptx_sreg_nctaid_x(), ++visit, ++item) {
    float s[32] = {}, o[32] = {};
    unsigned p[16];
    auto score = [&](unsigned item) {
      wait(at.kFull + 8 * (item % stages), item / stages);
      startScores(s, q, at.k + item % stages * tileBytes);
    };
    auto mix = [&] {
      if (OMIT != ValueWait)
        wait(at.vFull + 8 * (item % stages), item / stages);
      startProduct(o, p, at.v + item % stages * tileBytes);
    };
    auto finishMix = [&] {
      if (OMIT != ProductWait)
        PTX("wgmma.wait_group.sync.aligned 0;" ::);
      pin(o), pin(p);
      if (thread == 0)
        arrive(at.empty + 8 * (item % stages));
    };

    wait(at.qFull, visit);
    score(item);
    PTX("wgmma.wait_group.sync.aligned 0;" ::);
    round(p, s);
    for (unsigned step = 1; step < steps; ++step, ++item) {
      PTX("bar.sync %0, 256;" ::"r"(turnBarrier + group));
      score(item + 1);
      mix();
      passTurn();
      if (OMIT != ScoreWait)
        PTX("wgmma.wait_group.sync.aligned 1;" ::);
      unsigned next[16];
      round(next, s);
      pin(next);
      finishMix();
      __builtin_memcpy(p, next, sizeof(p));
    }
    mix();
    finishMix();
    round(p, o);
    store(p, q, out, 64 * (tile * CONSUMERS + group), group, thread);
    if (thread == 0)
      arrive(at.qEmpty);
  }
}

#define MAP const __attribute__((grid_constant)) Map

extern "C" __attribute__((global, launch_bounds(128 * (CONSUMERS + 1), 1))) void
test(MAP q, MAP k, MAP v, MAP out, unsigned tiles, unsigned steps) {
  Layout at{unsigned(
      (unsigned long)(__attribute__((address_space(3))) char *)memory)};
  unsigned thread = __nvvm_read_ptx_sreg_tid_x();
  if (thread == 0) {
    create(at.qFull, CONSUMERS), create(at.qEmpty, CONSUMERS);
    for (unsigned i = 0; i < 8 * stages; i += 8)
      create(at.kFull + i, 1), create(at.vFull + i, 1),
          create(at.empty + i, CONSUMERS);
    PTX("fence.mbarrier_init.release.cluster;" ::);
  }
  if (OMIT != InitBarrier)
    PTX("bar.sync 0;" ::);
  if (thread >= 128) {
    PTX("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(CONSUMERS == 2 ? 240
                                                                   : 160));
    return consume(at, out, tiles, steps, thread / 128 - 1, thread % 128);
  }
  PTX("setmaxnreg.dec.sync.aligned.u32 24;" ::);
  if (thread < 32 && elect())
    produce(at, q, k, v, tiles, steps);
}
