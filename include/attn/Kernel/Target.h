//===- Target.h - The devices that code is made for -----------------------===//

#ifndef ATTN_KERNEL_TARGET_H
#define ATTN_KERNEL_TARGET_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace mlir::attn {

/// Kernels call a function of C's math library by its name after this.
constexpr StringLiteral kMathLibraryPrefix = "math.";

struct Target {
  /// Which family of kernels it gets.
  enum Kind { Cpu, Gpu, Hopper, Blackwell };

  /// `sm_86` and its like, `cpu_avx2` and its like, or `cpu` for the best that
  /// this machine runs.
  static llvm::Expected<Target> parse(StringRef name);

  /// The best target for a GPU of a compute capability such as 86.
  /// Blackwell's own kernels have only been simulated, and must be asked for.
  static llvm::Expected<Target> getForCapability(int capability,
                                                 bool mayBeBlackwell = false);

  bool isGpu() const { return kind != Cpu; }
  /// Whether its code runs only on GPUs of exactly its level.
  bool isExact() const { return kind == Hopper || kind == Blackwell; }
  /// Whether each kernel waits for the one before it by itself, and so may be
  /// launched early.
  bool overlapsLaunches() const { return isGpu() && level >= 90; }
  std::string getTriple() const;
  bool operator==(const Target &other) const { return name == other.name; }

  StringRef name;
  Kind kind;
  /// As in `attn_rt_target_build`.
  int64_t level;
  /// LLVM's names for the processor and its extra features.
  StringRef processor, features;
  /// The most that a GPU block may have.
  int64_t sharedBytes = 0;
};

} // namespace mlir::attn

#endif // ATTN_KERNEL_TARGET_H
