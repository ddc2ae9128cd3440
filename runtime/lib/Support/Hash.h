//===- Hash.h - A hash that is the same on every host -----------*- C++ -*-===//

#ifndef ATTN_RUNTIME_SUPPORT_HASH_H
#define ATTN_RUNTIME_SUPPORT_HASH_H

#include <cstdint>
#include <cstring>
#include <string_view>

namespace attn::runtime {

/// Tells accidents apart, not forgeries.
class Hash {
public:
  void add(uint64_t word) {
    // Each step is a bijection, so one differing word always shows.
    value = (value ^ word) * 0x9e3779b97f4a7c15;
    value ^= value >> 29;
  }

  void add(std::string_view bytes) {
    add(bytes.size());
    for (; !bytes.empty(); bytes.remove_prefix(std::min(bytes.size(), step))) {
      uint64_t word = 0;
      std::memcpy(&word, bytes.data(), std::min(bytes.size(), step));
      add(word);
    }
  }

  uint64_t get() const { return value; }

private:
  static constexpr size_t step = sizeof(uint64_t);

  uint64_t value = 1;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_SUPPORT_HASH_H
