//===- Target.cpp - The devices that code is made for ---------------------===//

#include "attn/Kernel/Target.h"

#include "attn/abi.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"

using namespace mlir;
using namespace mlir::attn;

constexpr int64_t kKiB = 1024;
constexpr StringLiteral kNeon = "cpu_neon";

// Each PTX version is the lowest that knows the chip, so old drivers load it.
static constexpr Target kTargets[] = {
#ifdef __x86_64__
    {"cpu_baseline", Target::Cpu, ATTN_RT_CPU_BASELINE, "x86-64", ""},
    {"cpu_avx2", Target::Cpu, ATTN_RT_CPU_AVX2, "x86-64-v3", ""},
    {"cpu_avx512", Target::Cpu, ATTN_RT_CPU_AVX512, "x86-64-v4",
     "-prefer-256-bit"},
    {"cpu_avx512_bf16", Target::Cpu, ATTN_RT_CPU_AVX512_BF16, "x86-64-v4",
     "-prefer-256-bit,+avx512bf16"},
#else
    {"cpu_baseline", Target::Cpu, ATTN_RT_CPU_BASELINE, "generic", ""},
#endif
    {kNeon, Target::Cpu, ATTN_RT_CPU_BASELINE, "generic", "+neon"},
    {"sm_80", Target::Gpu, 80, "sm_80", "+ptx70", 163 * kKiB},
    {"sm_86", Target::Gpu, 86, "sm_86", "+ptx71", 99 * kKiB},
    {"sm_87", Target::Gpu, 87, "sm_87", "+ptx74", 163 * kKiB},
    {"sm_89", Target::Gpu, 89, "sm_89", "+ptx78", 99 * kKiB},
    {"sm_90", Target::Gpu, 90, "sm_90", "+ptx78", 227 * kKiB},
    {"sm_90a", Target::Hopper, 90, "sm_90a", "+ptx81", 227 * kKiB},
    {"sm_100", Target::Gpu, 100, "sm_100", "+ptx86", 227 * kKiB},
    {"sm_100a", Target::Blackwell, 100, "sm_100a", "+ptx88", 227 * kKiB},
    {"sm_103", Target::Gpu, 103, "sm_103", "+ptx88", 227 * kKiB},
    {"sm_103a", Target::Blackwell, 103, "sm_103a", "+ptx88", 227 * kKiB},
    {"sm_110", Target::Gpu, 110, "sm_110", "+ptx90", 227 * kKiB},
    {"sm_120", Target::Gpu, 120, "sm_120", "+ptx87", 99 * kKiB},
    {"sm_121", Target::Gpu, 121, "sm_121", "+ptx88", 99 * kKiB}};

static StringRef getHostName() {
  llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  auto hasAll = [&](ArrayRef<StringRef> names) {
    return llvm::all_of(names,
                        [&](StringRef name) { return features.lookup(name); });
  };
  if (!hasAll({"avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"}))
    return "cpu_baseline";
  if (!hasAll({"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}))
    return "cpu_avx2";
  // Only AMD has sse4a. On Intel's cores the instruction is no faster than FMA.
  return hasAll({"avx512bf16", "sse4a"}) ? "cpu_avx512_bf16" : "cpu_avx512";
}

llvm::Expected<Target> Target::parse(StringRef name) {
  if (name == "cpu")
    name = getHostName();
  for (const Target &target : kTargets)
    if (target.name == name)
      return target;
  auto names = llvm::map_range(kTargets, std::mem_fn(&Target::name));
  return llvm::createStringError("unknown target '" + name +
                                 "'; expected cpu, cuda, " +
                                 llvm::join(names, ", "));
}

llvm::Expected<Target> Target::getForCapability(int capability,
                                                bool mayBeBlackwell) {
  // A chip that is not listed runs the PTX of an earlier one. Nothing tells how
  // much shared memory it has, so that is one with the least of any.
  for (const Target &target : llvm::reverse(kTargets))
    if (target.isGpu() && (mayBeBlackwell || target.kind != Blackwell) &&
        (target.level == capability ||
         (target.level < capability && target.sharedBytes == 99 * kKiB)))
      return target;
  return llvm::createStringError("the GPU is an sm_" + Twine(capability) +
                                 ", but the kernels need sm_80 or newer");
}

std::string Target::getTriple() const {
  if (name == kNeon)
    return "aarch64-unknown-linux-gnu";
  return isGpu() ? "nvptx64-nvidia-cuda" : llvm::sys::getProcessTriple();
}
