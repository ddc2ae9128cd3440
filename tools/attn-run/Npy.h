//===- Npy.h - NumPy's file format ------------------------------*- C++ -*-===//

#ifndef ATTN_RUN_NPY_H
#define ATTN_RUN_NPY_H

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace attn::run {

/// An array of plain numbers, in this machine's byte order.
struct NpyArray {
  /// NumPy has no bfloat16, and saves that of ml_dtypes as two raw bytes.
  enum Kind : char {
    Bool = 'b',
    Signed = 'i',
    Unsigned = 'u',
    Float = 'f',
    BFloat = 'V'
  };

  /// Returns NumPy's name of the type, such as "float32".
  std::string getTypeName() const;

  Kind kind;
  int64_t elementBytes;
  std::vector<int64_t> shape;
  bool isColumnMajor = false;
  std::vector<std::byte> data = {};
};

/// Reads versions 1 to 3. The stream need not be able to seek.
NpyArray readNpy(std::istream &stream);

void writeNpy(std::ostream &stream, const NpyArray &array);

/// Whether a file that begins with `start` is from `writeNpy`, not from NumPy.
bool isFromWriteNpy(std::string_view start);

} // namespace attn::run

#endif // ATTN_RUN_NPY_H
