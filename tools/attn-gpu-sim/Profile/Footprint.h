//===- Footprint.h - A set of sectors of global memory ----------*- C++ -*-===//

#ifndef ATTN_SIM_PROFILE_FOOTPRINT_H
#define ATTN_SIM_PROFILE_FOOTPRINT_H

#include <array>
#include <bit>
#include <cstdint>
#include <unordered_map>

namespace attn::sim {

/// A bitmap, of which only the chunks that hold a sector exist.
class Footprint {
public:
  /// `bits` stands for the 64 sectors from `64 * word` on.
  void addWord(uint64_t word, uint64_t bits) {
    uint64_t number = word / chunkWords;
    // Tensors lie at multiples of a large power of two.
    Recent &entry = recent[(number ^ number >> 18) % recent.size()];
    if (!entry.chunk || entry.number != number)
      entry = {number, &chunks[number]};
    (*entry.chunk)[word % chunkWords] |= bits;
  }

  void addRange(uint64_t first, uint64_t last) {
    for (; first <= last; first = (first | 63) + 1)
      addWord(first / 64,
              ~uint64_t(0) << first % 64 &
                  ~uint64_t(0) >>
                      (first / 64 < last / 64 ? 0 : 63 - last % 64));
  }

  void operator|=(const Footprint &other) {
    for (const auto &[number, chunk] : other.chunks)
      for (uint64_t word = 0; word < chunkWords; ++word)
        addWord(number * chunkWords + word, chunk[word]);
  }

  uint64_t countSectors() const {
    uint64_t count = 0;
    for (const auto &[number, chunk] : chunks)
      for (uint64_t bits : chunk)
        count += std::popcount(bits);
    return count;
  }

private:
  static constexpr uint64_t chunkWords = 512;
  using Chunk = std::array<uint64_t, chunkWords>;
  struct Recent {
    uint64_t number = 0;
    Chunk *chunk = nullptr;
  };

  std::unordered_map<uint64_t, Chunk> chunks;
  std::array<Recent, 256> recent;
};

} // namespace attn::sim

#endif // ATTN_SIM_PROFILE_FOOTPRINT_H
