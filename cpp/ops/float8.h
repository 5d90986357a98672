// Conversions of the 8-bit floats. They have no branches, so that loops of them vectorise.
#pragma once

#include "ops/scalar.h"

namespace anydevice {

template <class T>
struct Float8Format {
  // E5M2 is laid out as IEEE's formats are. E4M3FN has no infinity, and its one NaN is 0x7f.
  static constexpr bool kHasInfinity = kSame<T, Float8E5M2>;
  static constexpr int kFraction = kHasInfinity ? 2 : 3;
  static constexpr int kBias = kHasInfinity ? 15 : 7;
  // The first bits that are not a finite number.
  static constexpr uint32_t kOverflow = kHasInfinity ? 0x7c : 0x7f;
  // How many more bits a float's fraction has, and what its exponent field has added.
  static constexpr int kDropped = 23 - kFraction;
  static constexpr uint32_t kRebias = uint32_t{127 - kBias} << 23;
  // The value of a subnormal's last bit.
  static constexpr float kUnit = kHasInfinity ? 1.0F / 65536 : 1.0F / 512;
};

ANYDEVICE_INLINE uint32_t float_bits(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

ANYDEVICE_INLINE uint32_t select_bits(bool condition, uint32_t if_true, uint32_t if_false) {
  return if_false ^ ((if_true ^ if_false) & -static_cast<uint32_t>(condition));
}

template <class T>
ANYDEVICE_INLINE float from_float8(T x) {
  using F = Float8Format<T>;
  const uint32_t size = static_cast<uint32_t>(x) & 0x7f;
  const uint32_t subnormal = float_bits(static_cast<float>(static_cast<int32_t>(size)) * F::kUnit);
  uint32_t bits =
      select_bits(size >> F::kFraction == 0, subnormal, (size << F::kDropped) + F::kRebias);
  bits = select_bits(size >= F::kOverflow, 0x7fc00000, bits);
  bits = select_bits(F::kHasInfinity && size == F::kOverflow, 0x7f800000, bits);
  bits |= (static_cast<uint32_t>(x) & 0x80) << 24;
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// Rounds to the nearest, ties to even. A value that is too large becomes infinite, or where there
// is no infinity the largest number, as in torch.
template <class T>
ANYDEVICE_INLINE T to_float8(float value) {
  using F = Float8Format<T>;
  const uint32_t size = float_bits(value) & 0x7fffffff;
  const uint32_t half = (1U << (F::kDropped - 1)) - 1 + (size >> F::kDropped & 1);
  const uint32_t normal =
      lesser((size - F::kRebias + half) >> F::kDropped, F::kOverflow - (F::kHasInfinity ? 0 : 1));
  // The last bit of this sum is worth as much as a subnormal's.
  float absolute = 0;
  memcpy(&absolute, &size, sizeof size);
  const uint32_t subnormal = float_bits(absolute + F::kUnit * 8388608) & 0x7f;
  uint32_t bits = select_bits(size < F::kRebias + (1U << 23), subnormal, normal);
  bits = select_bits(size > 0x7f800000, 0x7f, bits);
  return static_cast<T>(bits | (float_bits(value) >> 24 & 0x80));
}

}  // namespace anydevice
