//===- Limits.h - The largest programs that are accepted ------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_LIMITS_H
#define ATTN_DIALECT_ATTN_IR_LIMITS_H

#include <cstdint>

namespace mlir::attn {

constexpr int64_t kMaxRanks = 65536;
constexpr int64_t kMaxMicroBatches = 1024;
constexpr int64_t kMaxHeads = int64_t{1} << 24;
/// Of V, and of Q and K in the backward pass.
constexpr int64_t kMaxHeadSize = 512;
/// That of multi-head latent attention.
constexpr int64_t kMaxForwardHeadSize = 576;
constexpr int64_t kMaxBranches = 64;
constexpr int64_t kMaxCaptures = 16;
constexpr int64_t kMaxRegionOps = 512;
/// Of either side of a block of `key_blocks`.
constexpr int64_t kMaxBlockSize = int64_t{1} << 20;
/// Within these, a score over the cap neither overflows nor vanishes in f32.
constexpr double kMinSoftcap = 1e-20, kMaxSoftcap = 1e20;

// These three keep all index arithmetic within 64 bits.
constexpr int64_t kMaxExtent = int64_t{1} << 48;
constexpr int64_t kMaxStripe = INT32_MAX;
constexpr int64_t kMaxWeightSum = INT32_MAX;

/// The messages for the limits that a call's own tensors set. Kernels and
/// `-attn-decompose` both check them.
constexpr const char *kKeyLengthTooLarge =
    "a key length is above the number of rows of K and V";
constexpr const char *kSequenceTooLong =
    "a key length is above the number of rows that its pages or offsets give";
constexpr const char *kOffsetsOutside =
    "offsets must not fall, and must be from 0 to the number of rows";
constexpr const char *kPageOutside = "a page number is outside the pool";
constexpr const char *kRepeatedEntry =
    "the entries in a list of key_blocks must be distinct";
constexpr const char *kCacheTooSmall =
    "the new rows go beyond the capacity of the cache";
constexpr const char *kIndexOutside = "an index must be inside its tensor";

} // namespace mlir::attn

#endif // ATTN_DIALECT_ATTN_IR_LIMITS_H
