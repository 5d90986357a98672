// The input of a quantized product, rounded to blocks of 8 bits.
#pragma once

#include "backend/cpu/elementary.h"
#include "backend/cpu/integer_products.h"
#include "backend/cpu/span.h"
#include "ops/quantized.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

using Floats = Vec<float>;
using Ints = Vec<int32_t>;

// How a block's codes are multiplied. Formats that agree in this share their code.
//
// A block is summed in one or two parts, each with a scale of its own. A part's sum starts from the
// middle code times the sum of x, negated. So it ends as if the codes were signed, and for codes of
// up to 6 bits that fits in 16-bit sums, though it may wrap on the way. Without wider sums, codes
// of 8 bits are multiplied as shorts.
template <int kPartCount, bool kAsShorts, bool kWithOffset>
struct Scheme {
  static constexpr int kParts = kPartCount;
  static constexpr int kSteps = kBlockSteps / kParts;
  static constexpr bool kShorts = kAsShorts;
  // The words that hold a step's four values.
  static constexpr int kWords = kShorts ? 2 : 1;
  static constexpr bool kHasOffset = kWithOffset;
  static constexpr int kFactors = kHasOffset ? 2 * kParts : kParts;

  // One block of x.
  struct Rounded {
    // For each step, four bytes; or its first and third shorts, and then the other two.
    uint32_t steps[kBlockSteps][kWords];
    // What each part's sum starts from.
    uint32_t starts[2];
    float scale;
    // The sum of each part's rounded values.
    float totals[kHasOffset ? kParts : 1];
  };
};

template <QuantizedFormat kFormat>
using SchemeOf =
    Scheme<encoding_of(kFormat).has_half_blocks ? 2 : 1,
           encoding_of(kFormat).level_bits() == 8 && !kWideSums, encoding_of(kFormat).has_offset>;

// Writes 32 floats, each times `factor`, as the nearest int8s.
ANYDEVICE_INLINE void round_block(int8_t* to, const float* from, float factor) {
  constexpr int kVectors = kBlockValues / kLanes<float>;
  constexpr float kRounder = Format<float>::kRounder;
  Ints codes[kVectors];
#pragma GCC unroll 8
  for (int v = 0; v < kVectors; ++v) {
    codes[v] = Ints(Words(load(from + v * kLanes<float>) * factor + kRounder) -
                    bit_cast<uint32_t>(kRounder));
  }
  write_as_int8(to, codes);
}

// The largest magnitude of each of some blocks. As integers, magnitudes keep their order, and NaN
// is the largest.
ANYDEVICE_INLINE Vec<float, 4> largest_of(const float* first, int64_t blocks) {
  const auto larger = [](auto a, auto b) { return a > b ? a : b; };
  Ints largest[4] = {};
#pragma GCC unroll 4
  for (int block = 0; block < 4; ++block) {
    const float* values = first + lesser<int64_t>(block, blocks - 1) * kBlockValues;
#pragma GCC unroll 8
    for (int i = 0; i < kBlockValues; i += kLanes<float>) {
      largest[block] = larger(largest[block], Ints(absolute(load(values + i))));
    }
  }
  return Vec<float, 4>(fold_each(largest, larger));
}

// Fills in all of a block but its scale, from its codes.
template <class S>
ANYDEVICE_INLINE void lay_out(typename S::Rounded& to, const int8_t* codes, int middle_code) {
  using Half = Vec<int16_t, 8>;
  // For each half of the block, the sums of its steps' first two codes, and of their last two.
  Half sums[2];
  for (int64_t half = 0; half < 2; ++half) {
    const auto bytes = read<Vec<uint16_t, 8>>(codes + 16 * half);
    const Half even = Half(bytes << 8) >> 8;
    const Half odd = Half(bytes) >> 8;
    sums[half] = even + odd;
    if constexpr (S::kShorts) {
      write(to.steps[4 * half], zip<0>(Vec<int32_t, 4>(even), Vec<int32_t, 4>(odd)));
      write(to.steps[4 * half + 2], zip<1>(Vec<int32_t, 4>(even), Vec<int32_t, 4>(odd)));
    } else {
      write(to.steps[4 * half], bytes);
    }
  }
  for (int part = 0; part < S::kParts; ++part) {
    Half all = S::kParts == 1 ? sums[0] + sums[1] : sums[part];
    all += shuffle<4, 5, 6, 7, 0, 1, 2, 3>(all, all);
    all += shuffle<2, 3, 0, 1, 6, 7, 4, 5>(all, all);
    const int total = all[0] + all[1];
    to.starts[part] =
        kWideSums || S::kShorts
            ? -middle_code * total
            : Vec<int32_t, 4>(Vec<uint16_t, 8>(all) * static_cast<uint16_t>(-middle_code))[0];
    if constexpr (S::kHasOffset) to.totals[part] = to.scale * static_cast<float>(total);
  }
}

template <QuantizedFormat kFormat>
void round_blocks(void* rounded, const float* from, int64_t blocks) {
  constexpr Encoding kEncoding = encoding_of(kFormat);
  auto* to = static_cast<typename SchemeOf<kFormat>::Rounded*>(rounded);
  for (int64_t first = 0; first < blocks; first += 4) {
    // A block so small that 127 over it would be infinite counts as zeros. One that is not finite
    // gets the scale NaN.
    const auto sizes = largest_of(from + first * kBlockValues, blocks - first);
    const auto usable = (sizes >= 0x1p-120F) & (sizes < kInfinity<float>);
    const auto scales = usable ? sizes / 127 : sizes - sizes;
    const auto factors = usable ? 127 / sizes : 0;
    for (int64_t i = 0; i < lesser<int64_t>(4, blocks - first); ++i) {
      int8_t codes[kBlockValues];
      round_block(codes, from + (first + i) * kBlockValues, factors[i]);
      to[first + i].scale = scales[i];
      lay_out<SchemeOf<kFormat>>(
          to[first + i], codes,
          kEncoding.level_bits() == 8 && kSignedCodes ? 0 : kEncoding.middle_level());
    }
  }
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
