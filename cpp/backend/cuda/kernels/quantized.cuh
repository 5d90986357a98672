// Quantized weights in registers.
#pragma once

#include "backend/cuda/kernels/product.cuh"

namespace anydevice::cuda {

struct WidenFloat16 {
  ANYDEVICE_INLINE float operator()(uint16_t bits) const { return half_bits_to_float(bits); }
};

// One block of one row, in registers.
template <QuantizedFormat kFormat>
class HeldBlock {
 public:
  ANYDEVICE_INLINE void load(const uint8_t* panel, int row, int64_t block) {
    const RowBlock<WidenFloat16> stored(encoding_of(kFormat), panel, row, block);
#pragma unroll
    for (int i = 0; i < kBits; ++i) lines_[i] = stored.line(i);
    scales_[0] = stored.scale(0);
    scales_[1] = stored.scale(1);
    offsets_[0] = stored.offset(0);
    offsets_[1] = stored.offset(1);
  }

  // Adds its product with each of `rows` rows of x, which are `stride` apart.
  ANYDEVICE_INLINE void multiply(const float* x, int64_t stride, int rows,
                                 float (&sums)[kFewRows]) const {
    constexpr int kHalf = kBlockValues / 2;
    float weights[kBlockValues];
#pragma unroll
    for (int i = 0; i < kBlockValues; ++i) {
      const uint32_t codes =
          look_up<kCodes>(codes_of(kBits, i / 4, [&](int line) { return lines_[line]; }));
      // A conversion from an integer is slow. These are the bits of 2^23 plus the code.
      const float code = __uint_as_float(__byte_perm(codes, 0x4b000000, 0x7440 + i % 4));
      weights[i] = code - (0x1p23F + kZero);
      // Without an offset, scaling the sum instead saves an instruction for each value.
      if (kHasOffset) weights[i] = weights[i] * scales_[i / kHalf] + offsets_[i / kHalf];
    }
#pragma unroll
    for (int row = 0; row < kFewRows; ++row) {
      if (row > 0 && row >= rows) break;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const auto values = load_pack<kHalf>(x + row * stride + half * kHalf, 1, kHalf, true);
        float sum = 0;
#pragma unroll
        for (int i = 0; i < kHalf; ++i) sum += weights[half * kHalf + i] * values.of[i];
        sums[row] += kHasOffset ? sum : sum * scales_[half];
      }
    }
  }

 private:
  static constexpr int kBits = encoding_of(kFormat).bits;
  static constexpr bool kHasOffset = encoding_of(kFormat).has_offset;
  static constexpr Codes kCodes = encoding_of(kFormat).codes;
  static constexpr int kZero = encoding_of(kFormat).zero();
  uint32_t lines_[kBits];
  float scales_[2];
  float offsets_[2];
};

// The blocks that a warp has on their way at once.
ANYDEVICE_INLINE constexpr int blocks_at_once(QuantizedFormat format) {
  const int bits = encoding_of(format).bits;
  return bits == 8 ? 2 : (bits == 6 ? 3 : 4);
}

}  // namespace anydevice::cuda
