"""Compiles C to PTX and for the host with clang, and requires the same bits from both."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest
from sim_cuda import run_kernel
from sim_harness import CLANG, simulate

THREADS = 512

# Of the 64-bit x and y, their signed low words a and b, and the small floats p and q.
EXPRESSIONS = [
    "__builtin_rotateleft64(x, y)",
    "__builtin_rotateright32(a, b)",
    "__builtin_bswap64(x)",
    "__builtin_ctzl(x | 1ul << 63)",
    "__builtin_elementwise_add_sat(a, b)",
    "((unsigned __int128)x * y + x) >> 61",
    "((__int128)(long)x * (long)y - ((__int128)y << 7)) >> 33",
    "(signed char)a * (short)b",
    "(long)x / ((long)y >> 40 | 1)",
    "(long)x / 1000003",
    "x % (y >> 20 | 1)",
    "(short)a / ((signed char)b | 1)",
    "(a << 7) >> 19",
    "(long)(x << 11) >> 43",
    "a < 0 ? 0 : a > 255 ? 255 : a",
    "(a > b ? a : b) > 0 ? (a > b ? a : b) : 0",
    "(a > b && p > q) != (x > y)",
    "WORD(AS(bytes, a) * AS(bytes, b).wzxy + (AS(bytes, a) > AS(bytes, b)))",
    "WORD(__builtin_elementwise_max(AS(shorts, a), AS(shorts, b)) + AS(shorts, a))",
    "WORD(((halves){p, q} * (halves){q, q}))",
    "WORD(((halves){p, q} > (halves){q, p}))",
    "AS(u64, ((floats){p, q} * (floats){q, q} + (floats){p, p}))",
    "AS(short, (_Float16)(short)a)",
    "(short)(_Float16)p",
    "WORD(__builtin_floorf(p))",
    "WORD(__builtin_roundf(p))",
    "WORD(__builtin_copysignf(p, q))",
    "WORD(__builtin_elementwise_maximum(p, q))",
    "WORD(1 / q)",
    "WORD((float)x)",
    "AS(u64, __builtin_sqrt(__builtin_fabs(p)))",
    "(long)(p * 1e9)",
    "table[x % 7]",
    "iterate(x, a, b)",
    "choose(a, b)",
]

SOURCE = """
typedef unsigned long u64;
typedef signed char bytes __attribute__((ext_vector_type(4)));
typedef short shorts __attribute__((ext_vector_type(2)));
typedef _Float16 halves __attribute__((ext_vector_type(2)));
typedef float floats __attribute__((ext_vector_type(2)));
#define AS(type, value) __builtin_bit_cast(type, value)
#define WORD(value) AS(unsigned, value)

typedef struct { u64 sum; int items[5]; } State;
static const int table[7] = {3, 1, 4, 1, 5, 9, 2};

__attribute__((noinline)) static State step(State state, unsigned choice) {
  state.items[choice % 5] += state.sum;
  state.sum = state.sum * 3 + state.items[(choice >> 4) % 5];
  return state;
}

static u64 iterate(u64 x, int a, int b) {
  State state = {x, {a, b, 1, 2, 3}};
  for (int i = 0; i < (b & 7); ++i)
    state = step(state, a + i);
  return state.sum;
}

static int choose(int a, int b) {
  switch (a & 7) {
  case 0: return iterate(1, a, b);
  case 1: return b * 3;
  case 2: return iterate(2, b, a >> 3);
  case 3: return b / 9;
  case 4: return b ^ a;
  case 5: return b >> 3;
  case 6: return a * a;
  default: return 0;
  }
}

static void evaluate(const u64 *inputs, u64 *out) {
  u64 x = inputs[0], y = inputs[1];
  int a = x, b = y;
  float p = a % 4096 / 64.0f, q = b % 4096 / 32.0f + 0.3f;
  STORES
}

#ifdef __NVPTX__
__attribute__((nvptx_kernel)) void run(const u64 *inputs, u64 *out) {
  int t = __nvvm_read_ptx_sreg_tid_x();
#else
void run(const u64 *inputs, u64 *out) {
  for (int t = 0; t < THREADS; ++t)
#endif
  evaluate(inputs + 2 * t, out + COUNT * t);
}
""".replace("STORES", "".join(f"*out++ = {expression};\n" for expression in EXPRESSIONS))


def compile_source(output: Path, flags: str) -> Path:
    common = f"-DTHREADS={THREADS} -DCOUNT={len(EXPRESSIONS)} -fwrapv -fno-math-errno"
    command = [CLANG, "-xc", "-", "-o", str(output), *f"{common} -ffp-contract=off {flags}".split()]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    return output


@pytest.mark.parametrize(
    ("arch", "level", "opcodes"),
    [
        ("sm_75", "-O0", "cvta.local.u64 ld.b32 call.uni"),
        ("sm_80", "-O3", "brx.idx ld.local.b32 addc.cc.s64 bfe.s64"),
        ("sm_100", "-O3", "max.relu.s32 max.s16x2 mul.rn.f32x2"),
    ],
)
def test_scalar_code(tmp_path: Path, arch: str, level: str, opcodes: str) -> None:
    inputs = np.random.default_rng(0).integers(0, 2**64, (THREADS, 2), np.uint64)
    expected = np.zeros((THREADS, len(EXPRESSIONS)), np.uint64)
    library = compile_source(tmp_path / "host.so", "-O1 -shared -fPIC -lm")
    ctypes.CDLL(str(library)).run(inputs.ctypes, expected.ctypes)

    target = f"--target=nvptx64-nvidia-cuda -march={arch} -Xclang -target-feature -Xclang +ptx88"
    ptx = compile_source(tmp_path / "device.ptx", f"-S {level} {target}").read_text()
    assert set(opcodes.split()) - set(ptx.split()) == set()
    arguments = [inputs, np.zeros_like(expected)]
    run = simulate(run_kernel, ptx, "run", arguments, threads=THREADS, options=[f"--arch={arch}"])
    differs = (run.result[1] != expected).any(axis=0)
    assert [EXPRESSIONS[index] for index in np.flatnonzero(differs)] == []
