//===- Conversion.cpp - Between the types of files and tensors ------------===//

#include "Conversion.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

namespace attn::run {
namespace {

/// A binary floating-point number of 8 or 16 bits. The compiler's own types
/// would pass through float on some hosts, and so round twice. One of 8 bits
/// has no infinity, and one NaN.
template <typename Bits, int FractionBits>
class Narrow {
public:
  Narrow() = default;

  template <std::floating_point Wide>
  explicit Narrow(Wide value) {
    Wide magnitude = std::abs(value);
    if (std::isnan(value)) {
      bits = overflow | one / 2;
    } else {
      int exponent = std::clamp(std::ilogb(magnitude), 1 - bias, bias + 1);
      Wide units = std::rint(std::ldexp(magnitude, FractionBits - exponent));
      // The leading one, or a carry out of the fraction, adds to the exponent.
      bits =
          Bits(std::min<Wide>((exponent + bias - 1) * one + units, overflow));
    }
    bits |= std::signbit(value) ? sign : 0;
  }

  float toFloat() const {
    int magnitude = bits & ~sign, exponent = std::max(magnitude / one, 1);
    float value = magnitude < overflow
                      ? std::ldexp(float(magnitude - (exponent - 1) * one),
                                   exponent - bias - FractionBits)
                  : magnitude == overflow && hasInfinity ? INFINITY
                                                         : NAN;
    return bits & sign ? -value : value;
  }

private:
  static constexpr bool hasInfinity = sizeof(Bits) > 1;
  static constexpr int sign = 1 << (8 * sizeof(Bits) - 1);
  static constexpr int one = 1 << FractionBits;
  /// What a number that is too large becomes.
  static constexpr int overflow = sign - (hasInfinity ? one : 1);
  static constexpr int bias = sign / one / 2 - 1;

  Bits bits;
};

using Float16 = Narrow<uint16_t, 10>;
using BFloat16 = Narrow<uint16_t, 7>;
using E4M3 = Narrow<uint8_t, 3>;
using Bytes = std::vector<std::byte>;

struct TypeInfo {
  const char *name;
  NpyArray::Kind kind;
  int64_t bytes;
};

} // namespace

static TypeInfo describe(attn_element_type type) {
  auto info = ask<attn_element_info>(attn_element_describe, type);
  std::string_view name = info.numpy_name;
  return {info.name,
          name == "bool"            ? NpyArray::Bool
          : name.starts_with("int") ? NpyArray::Signed
                                    : NpyArray::Float,
          info.bytes};
}

template <typename From, typename Convert>
static Bytes mapElements(const Bytes &input, Convert convert) {
  using To = decltype(convert(From()));
  size_t count = input.size() / sizeof(From);
  Bytes output(count * sizeof(To));
  for (size_t index = 0; index < count; ++index) {
    From from;
    std::memcpy(&from, &input[index * sizeof(From)], sizeof(From));
    To to = convert(from);
    std::memcpy(&output[index * sizeof(To)], &to, sizeof(To));
  }
  return output;
}

template <typename To>
static Bytes roundTo(const NpyArray &array) {
  auto round = [](auto value) { return To(value); };
  auto widen = [](auto value) { return To(value.toFloat()); };
  switch (array.elementBytes) {
  case 2:
    return array.kind == NpyArray::BFloat
               ? mapElements<BFloat16>(array.data, widen)
               : mapElements<Float16>(array.data, widen);
  case 4:
    return mapElements<float>(array.data, round);
  case 8:
    return mapElements<double>(array.data, round);
  default:
    return mapElements<long double>(array.data, round);
  }
}

template <typename To>
static Bytes narrowTo(const NpyArray &array, const char *name) {
  constexpr int64_t low = std::numeric_limits<To>::min();
  constexpr int64_t high = std::numeric_limits<To>::max();
  auto narrow = [&](auto value) {
    require(std::cmp_less_equal(low, value) && std::cmp_less_equal(value, high),
            "the value ", +value, " does not fit in ", name);
    return To(value);
  };
  auto from = [&]<typename Signed>(Signed) {
    return array.kind == NpyArray::Signed
               ? mapElements<Signed>(array.data, narrow)
               : mapElements<std::make_unsigned_t<Signed>>(array.data, narrow);
  };
  switch (array.elementBytes) {
  case 1:
    return from(int8_t());
  case 2:
    return from(int16_t());
  case 4:
    return from(int32_t());
  default:
    return from(int64_t());
  }
}

static Bytes convert(const NpyArray &array, attn_element_type type) {
  const char *name = describe(type).name;
  switch (type) {
  case ATTN_F16:
    return roundTo<Float16>(array);
  case ATTN_BF16:
    return roundTo<BFloat16>(array);
  case ATTN_F8E4M3FN:
    return roundTo<E4M3>(array);
  case ATTN_F32:
    return roundTo<float>(array);
  case ATTN_F64:
    return roundTo<double>(array);
  case ATTN_I1:
    return narrowTo<bool>(array, name);
  case ATTN_I8:
    return narrowTo<int8_t>(array, name);
  case ATTN_I16:
    return narrowTo<int16_t>(array, name);
  case ATTN_I32:
    return narrowTo<int32_t>(array, name);
  case ATTN_I64:
    return narrowTo<int64_t>(array, name);
  }
  __builtin_unreachable();
}

Tensor toTensor(NpyArray array, attn_element_type type) {
  TypeInfo info = describe(type);
  bool isReal = array.kind == NpyArray::Float || array.kind == NpyArray::BFloat;
  require(isReal == (info.kind == NpyArray::Float), "the file holds ",
          array.getTypeName(), ", but the argument has type ", info.name);
  bool isSame = array.kind == info.kind && array.elementBytes == info.bytes &&
                type != ATTN_BF16 && type != ATTN_I1;
  return {type, info.bytes, array.shape, array.isColumnMajor,
          isSame ? std::move(array.data) : convert(array, type)};
}

NpyArray toArray(Tensor tensor) {
  // NumPy has neither type.
  if (tensor.type == ATTN_BF16 || tensor.type == ATTN_F8E4M3FN) {
    auto widen = [](auto value) { return value.toFloat(); };
    tensor.data = tensor.type == ATTN_BF16
                      ? mapElements<BFloat16>(tensor.data, widen)
                      : mapElements<E4M3>(tensor.data, widen);
    tensor.type = ATTN_F32;
  }
  TypeInfo info = describe(tensor.type);
  return {info.kind, info.bytes, tensor.shape, tensor.isColumnMajor,
          std::move(tensor.data)};
}

} // namespace attn::run
