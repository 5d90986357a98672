// The 16-bit floats, as their bits. Conversions round to nearest, with ties to even.
#pragma once

#include <cstdint>

namespace standin {

inline float from_f16(uint16_t bits) { return __builtin_bit_cast(_Float16, bits); }
inline float from_bf16(uint16_t bits) { return __builtin_bit_cast(float, uint32_t{bits} << 16); }

inline uint16_t to_f16(float value) {
  return __builtin_bit_cast(uint16_t, static_cast<_Float16>(value));
}

inline uint16_t to_bf16(float value) {
  const auto bits = __builtin_bit_cast(uint32_t, value);
  return value == value ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fff;
}

}  // namespace standin
