// One block of some rows of quantized weights, as a product reads it: from a panel, from a file's
// rows, or already decoded. Each class gives levels(step, which, row), and scale() and offset() of
// (part, row), where `row` is the first of a vector's rows.
#pragma once

#include "backend/cpu/file_layouts.h"
#include "backend/cpu/rounded_blocks.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

// As look_up(), for each lane.
template <Codes kCodes>
ANYDEVICE_INLINE Words look_up_all(Words codes) {
#if defined(__SSSE3__) || defined(__aarch64__)
  constexpr Levels kLevels = levels_of(kCodes);
  Words table{};
#pragma GCC unroll 16
  for (int lane = 0; lane < kLanes<float>; ++lane) table[lane] = kLevels.words[lane % 4];
#ifdef __aarch64__
  return Words(vqtbl1q_u8(uint8x16_t(table), uint8x16_t(codes)));
#else
  return Words(ANYDEVICE_X86(shuffle_epi8)(Vec<long long>(table), Vec<long long>(codes)));
#endif
#else
  for (int lane = 0; lane < kLanes<float>; ++lane) codes[lane] = look_up<kCodes>(codes[lane]);
  return codes;
#endif
}

// What is multiplied for some codes. With shorts, `which` is 0 for the first and third of a step,
// and 1 for the others.
template <QuantizedFormat kFormat>
ANYDEVICE_INLINE Words levels_for(Words codes, int which) {
  constexpr Encoding kEncoding = encoding_of(kFormat);
  if constexpr (kEncoding.codes != Codes::Affine) codes = look_up_all<kEncoding.codes>(codes);
  if (SchemeOf<kFormat>::kShorts)
    return Words(which == 0 ? Shorts(codes) & 255 : Shorts(codes) >> 8);
  return kEncoding.level_bits() == 8 && kSignedCodes ? codes ^ 0x80808080 : codes;
}

// A part's scale, and the value of its middle level.
struct Factors {
  Floats scale;
  Floats offset;
};

// `first` and `second` are the two fields of the head as floats.
template <QuantizedFormat kFormat>
ANYDEVICE_INLINE Factors factors_of(const Head& head, Floats first, Floats second, int block,
                                    int part) {
  constexpr Encoding kEncoding = encoding_of(kFormat);
  const auto line = [&](int i) { return head.factors[i]; };
  if constexpr (kEncoding.scales == Scales::Power) first = Floats(power_bits(head.first));
  if constexpr (kEncoding.blocks > 1) {
    const Ints factor = Ints(scale_factor_of(kEncoding.scales, block, part, head.second, line));
    first *= convert_lanes<float>(factor - kEncoding.factor_bias);
    second *= -convert_lanes<float>(Ints(offset_factor_of(kEncoding.scales, block, part, line)));
  }
  return {first, mul_add(first, splat<Floats>(kEncoding.middle_level()), second)};
}

// Decodes a panel's codes as they are used.
template <QuantizedFormat kFormat>
class PackedBlock {
 public:
  using S = SchemeOf<kFormat>;
  static constexpr bool kPaired = false;

  // Moves to one of a panel's blocks, which are taken in order from the start of a superblock.
  ANYDEVICE_INLINE void move_to(const uint8_t* panel, uint64_t index) {
    superblock_ = panel + index / kEncoding.blocks * kEncoding.superblock_bytes();
    block_ = static_cast<int>(index % kEncoding.blocks);
    if (kEncoding.blocks > 1 && block_ == 0) decode_factors();
  }

  ANYDEVICE_INLINE Words levels(int step, int which, int64_t row) const {
    const auto line =
        [first = superblock_ + kEncoding.codes_start(block_) + 4 * row](int64_t i)
            __attribute__((always_inline)) { return read<Words>(first + i * kLineBytes); };
    return levels_for<kFormat>(codes_of(kEncoding.bits, step, line), which);
  }

  ANYDEVICE_INLINE Floats scale(int part, int64_t row) const {
    return kEncoding.blocks == 1 ? factors(row, 0, 0).scale : load(&factors_[block_][part][row]);
  }
  ANYDEVICE_INLINE Floats offset(int part, int64_t row) const {
    return kEncoding.blocks == 1 ? factors(row, 0, 0).offset : scale(S::kParts + part, row);
  }

 private:
  static constexpr Encoding kEncoding = encoding_of(kFormat);

  ANYDEVICE_INLINE Head head(int64_t row) const {
    Head head{};
    head.first = convert_lanes<uint32_t>(read<Vec<uint8_t, kLanes<float>>>(superblock_ + row));
    head.second = convert_lanes<uint32_t>(field(1, row));
#pragma GCC unroll 4
    for (int64_t i = 0; i < kEncoding.factor_lines; ++i)
      head.factors[i] =
          read<Words>(superblock_ + kEncoding.factors_start() + i * kLineBytes + 4 * row);
    return head;
  }
  ANYDEVICE_INLINE Halves field(int64_t which, int64_t row) const {
    return read<Halves>(superblock_ + 2 * (which * kPanelRows + row));
  }
  ANYDEVICE_INLINE Factors factors(int64_t row, int block, int part) const {
    return factors_of<kFormat>(head(row), from_float16(field(0, row)), from_float16(field(1, row)),
                               block, part);
  }

  // For all of a superblock at once, where every shift is a constant.
  ANYDEVICE_INLINE void decode_factors() {
    for (int64_t row = 0; row < kPanelRows; row += kLanes<float>) {
      const Head shared = head(row);
      const Floats first = from_float16(field(0, row));
      const Floats second = from_float16(field(1, row));
#pragma GCC unroll 16
      for (int i = 0; i < kEncoding.blocks * S::kParts; ++i) {
        const int block = i / S::kParts;
        const int part = i % S::kParts;
        const Factors both = factors_of<kFormat>(shared, first, second, block, part);
        store(&factors_[block][part][row], both.scale);
        if constexpr (S::kHasOffset) store(&factors_[block][S::kParts + part][row], both.offset);
      }
    }
  }

  // For a superblock of several blocks: the scale of each part of each, and then the offsets.
  alignas(kCacheLine) float factors_[kEncoding.blocks][S::kFactors][kPanelRows];
  const uint8_t* superblock_;
  int block_;
};

// One vector's rows, from what read_superblock() gives.
template <QuantizedFormat kFormat, class CodesAt>
struct FileBlock {
  using S = SchemeOf<kFormat>;
  static constexpr bool kPaired = false;

  const Head& head;
  int number;
  const CodesAt& codes;

  ANYDEVICE_INLINE Words levels(int step, int which, int64_t /*row*/) const {
    return levels_for<kFormat>(codes(step), which);
  }
  ANYDEVICE_INLINE Floats scale(int part, int64_t /*row*/) const { return factors(part).scale; }
  ANYDEVICE_INLINE Floats offset(int part, int64_t /*row*/) const { return factors(part).offset; }

 private:
  ANYDEVICE_INLINE Factors factors(int part) const {
    return factors_of<kFormat>(head, from_float16(truncate(head.first)),
                               from_float16(truncate(head.second)), number, part);
  }
};

// Two vectors' rows, which have been decoded once for many rows of x.
template <class OwnScheme>
struct alignas(kCacheLine) DecodedBlock {
  using S = OwnScheme;
  static constexpr int64_t kRows = 2 * kLanes<float>;
  // Whether each two steps are interleaved for add_matrix_products(): the first then has both
  // steps of a vector's first two rows, and the second those of the other two.
  static constexpr bool kPaired = kMatrixProducts;

  uint32_t lines[kBlockSteps][S::kWords][kRows];
  // Each part's scales, and then the offsets.
  float factors[S::kFactors][kRows];

  // Takes the vector of rows at `from_row` as its own at `row`.
  template <class Block>
  ANYDEVICE_INLINE void fill(int64_t row, const Block& from, int64_t from_row) {
#pragma GCC unroll 8
    for (int i = 0; i < kBlockSteps * S::kWords; i += 2) {
      const auto at = [&](int n) { return from.levels(n / S::kWords, n % S::kWords, from_row); };
      const auto to = [&](int n) { return &lines[n / S::kWords][n % S::kWords][row]; };
      const Words first = at(i);
      const Words second = at(i + 1);
      write(to(i), kPaired ? zip<0>(first, second) : first);
      write(to(i + 1), kPaired ? zip<1>(first, second) : second);
    }
#pragma GCC unroll 2
    for (int part = 0; part < S::kParts; ++part) {
      write(&factors[part][row], from.scale(part, from_row));
      if constexpr (S::kHasOffset)
        write(&factors[S::kParts + part][row], from.offset(part, from_row));
    }
  }

  ANYDEVICE_INLINE Words levels(int step, int which, int64_t row) const {
    return read<Words>(&lines[step][which][row]);
  }
  ANYDEVICE_INLINE Floats scale(int part, int64_t row) const { return load(&factors[part][row]); }
  ANYDEVICE_INLINE Floats offset(int part, int64_t row) const {
    return scale(S::kParts + part, row);
  }
};

}  // namespace anydevice::cpu::ANYDEVICE_ISA
