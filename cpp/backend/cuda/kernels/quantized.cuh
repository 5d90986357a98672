// What the products with quantized weights share: a block of weights in registers, and the rounding
// of x to blocks of 8 bits.
#pragma once

#include "backend/cuda/kernels/product.cuh"

namespace anydevice::cuda {

// An integer below 2^22 in size, plus kMagicBits, has the bits of the float kMagic plus that
// integer. The instructions that convert between the two have an eighth of the rate.
inline constexpr float kMagic = 0x1.8p23F;
inline constexpr int kMagicBits = 0x4b400000;

// One block of one row. Loading it uses none of its values, so a thread does not wait for them.
template <QuantizedFormat kFormat>
class HeldBlock {
 public:
  static constexpr int kParts = encoding_of(kFormat).has_half_blocks ? 2 : 1;
  static constexpr bool kHasOffset = encoding_of(kFormat).has_offset;
  static constexpr int kZero = encoding_of(kFormat).zero();

  ANYDEVICE_INLINE static const uint8_t* panel_of(const void* weights, int64_t panel_bytes,
                                                  int64_t row) {
    return static_cast<const uint8_t*>(weights) +
           static_cast<uint64_t>(row) / kPanelRows * panel_bytes;
  }

  // `row` counts within the panel, and `number` within the superblock.
  ANYDEVICE_INLINE void load(const uint8_t* superblock, unsigned row, int number) {
    constexpr Encoding kEncoding = encoding_of(kFormat);
    const auto* halves = reinterpret_cast<const uint16_t*>(superblock) + row;
    const auto line = [&](int start, int i) {
      return reinterpret_cast<const uint32_t*>(superblock + start)[i * kPanelRows + row];
    };
    number_ = number;
    first_ = kEncoding.head_bytes == 1 ? superblock[row] : halves[0];
    second_ = kEncoding.head_bytes == 4 ? halves[kPanelRows] : 0;
#pragma unroll
    for (int i = 0; i < kEncoding.factor_lines; ++i)
      factors_[i] = line(kEncoding.factors_start(), i);
#pragma unroll
    for (int i = 0; i < kEncoding.bits; ++i) lines_[i] = line(kEncoding.codes_start(number), i);
  }

  // Four unsigned bytes.
  ANYDEVICE_INLINE uint32_t levels(int step) const {
    constexpr Encoding kEncoding = encoding_of(kFormat);
    return look_up<kEncoding.codes>(
        codes_of(kEncoding.bits, step, [&](int i) { return lines_[i]; }));
  }

  ANYDEVICE_INLINE float scale(int part) const {
    constexpr Encoding kEncoding = encoding_of(kFormat);
    if (kEncoding.scales == Scales::Power) return __uint_as_float(power_bits<uint32_t>(first_));
    if (kEncoding.blocks == 1) return half_bits_to_float(first_);
    const uint32_t factor =
        scale_factor_of<uint32_t>(kEncoding.scales, number_, part, second_, FactorLines{*this});
    return half_bits_to_float(first_) *
           (__uint_as_float(kMagicBits | factor) - (kMagic + kEncoding.factor_bias));
  }

  ANYDEVICE_INLINE float offset(int part) const {
    constexpr Encoding kEncoding = encoding_of(kFormat);
    if (kEncoding.blocks == 1) return half_bits_to_float(second_);
    const uint32_t factor = offset_factor_of(kEncoding.scales, number_, part, FactorLines{*this});
    return half_bits_to_float(second_) * (kMagic - __uint_as_float(kMagicBits | factor));
  }

 private:
  // An index that varies would move the lines out of registers.
  struct FactorLines {
    const HeldBlock& block;
    ANYDEVICE_INLINE uint32_t operator()(int i) const {
      const auto& of = block.factors_;
      return i < 2 ? (i == 0 ? of[0] : of[1]) : (i == 2 ? of[2] : of[3]);
    }
  };

  uint32_t lines_[encoding_of(kFormat).bits];
  uint32_t factors_[4] = {};
  uint16_t first_;
  uint16_t second_;
  int number_;
};

// A lane has this many values of x, so four lanes have a block.
inline constexpr int kLaneValues = 8;
using LaneValues = Pack<float, kLaneValues>;

// Returns body(T{}) for float32 or a half type.
template <class Body>
ANYDEVICE_INLINE auto with_x_type(DType dtype, Body body) {
  if (dtype == DType::Float32) return body(float{});
  return dtype == DType::Float16 ? body(Float16{}) : body(BFloat16{});
}

// The values are aligned to 16 bytes.
ANYDEVICE_INLINE LaneValues load_values(const void* x, int64_t at, DType dtype) {
  return with_x_type(dtype, [&](auto type) {
    return widen(
        fetch_pack<kLaneValues>(static_cast<const decltype(type)*>(x) + at, 1, kLaneValues, true));
  });
}

// A lane's values as 8-bit codes, with what its block shares. The whole warp must make one
// together.
struct RoundedValues {
  Pack<uint32_t, 2> codes;
  float scale;
  // The sums of the codes of the lane's half of the block, and of the other half.
  int own_total;
  int other_total;

  // As on the CPU, a tiny block counts as zeros, and one that is not finite gets the scale NaN.
  ANYDEVICE_INLINE explicit RoundedValues(const LaneValues& values) {
    uint32_t largest = 0;
#pragma unroll
    for (const float value : values.of)
      largest = greater(largest, __float_as_uint(value) & 0x7fffffff);
    largest = greater(largest, exchange(largest, 1));
    const float size = __uint_as_float(greater(largest, exchange(largest, 2)));
    const bool usable = size >= 0x1p-119F && size < infinity<float>();
    scale = size * (usable ? 1.0F / 127 : 0);
    const float factor = usable ? quick_reciprocal(scale) : 0;
    const auto bits =
        each(values, [=](float value) { return __float_as_uint(fmaf(value, factor, kMagic)); });
    own_total = 0;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const auto pair = [&](int first) {
        return __byte_perm(bits.of[first], bits.of[first + 1], 0x40);
      };
      codes.of[i] = __byte_perm(pair(4 * i), pair(4 * i + 2), 0x5410);
      own_total = add_byte_products(own_total, 0x01010101, codes.of[i]);
    }
    own_total += exchange(own_total, 1);
    other_total = exchange(own_total, 2);
  }

  ANYDEVICE_INLINE float scaled(int total) const {
    return scale * (__uint_as_float(kMagicBits + total) - kMagic);
  }
};

}  // namespace anydevice::cuda
