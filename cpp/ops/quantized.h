// How quantized weights lie in memory, on every device. CUDA kernels include this too.
//
// A row is a series of blocks of 32 values. Each value is scale * (code - zero) + offset, where its
// code is an unsigned integer of a few bits. The K formats group 8 blocks into a superblock; in
// the others a superblock is one block.
//
// A GGUF file has one row after another. We keep the same number of bytes, but pack 32 rows into a
// panel, so that each row is one lane of a vector or one thread of a warp. A panel is a series of
// superblocks, each of which has:
//
//   1. a float16 scale for each row, and in some formats another float16 for each row;
//   2. in the K formats, a few lines with small integer scales for the blocks;
//   3. for each block, one line for each bit of a code.
//
// A line is a 32-bit word for each row. The last panel is padded with rows that are never used.
#pragma once

#include "ops/scalar.h"

namespace anydevice {

enum class QuantizedFormat : uint8_t {
#define ANYDEVICE_FORMAT(name, ...) name,
#include "ops/formats.def"
#undef ANYDEVICE_FORMAT
};

// What a code stands for. Each decoder asserts the kinds that it knows, so the compiler names those
// that a new kind, such as a table of 16 values, needs.
enum class Codes : uint8_t {
  // The code less `zero`.
  Affine,
};

// What a code's value is multiplied by, and what is then added.
enum class Scales : uint8_t {
  // A float16 for each block.
  Scale,
  // Two for each block.
  ScaleAndOffset,
  // Two for each superblock, and a 6-bit factor of each of them for each block.
  BlockFactors,
  // One for each superblock, and an int8 factor for each half of a block.
  HalfBlockFactors,
};

inline constexpr int kBlockValues = 32;
inline constexpr int kPanelRows = 32;
inline constexpr int kLineBytes = 4 * kPanelRows;
// A step is four neighbouring values of a block, whose codes fill a word.
inline constexpr int kBlockSteps = kBlockValues / 4;

struct Encoding {
  int bits;
  // If so, zero is 0. If not, the offset is 0, and zero is the middle code.
  bool has_offset;
  Codes codes;
  // Of a superblock.
  int blocks;

  ANYDEVICE_INLINE constexpr int middle_code() const { return 1 << (bits - 1); }
  // Whether each half of a block has a scale of its own, as in Scales::HalfBlockFactors.
  ANYDEVICE_INLINE constexpr bool has_half_blocks() const { return blocks > 1 && !has_offset; }

  // Where the parts of a panel's superblock start, and its size, in bytes.
  ANYDEVICE_INLINE constexpr int block_scales_start() const {
    return (has_offset ? 4 : 2) * kPanelRows;
  }
  ANYDEVICE_INLINE constexpr int codes_start(int block) const {
    const int scale_lines = blocks == 1 ? 0 : has_offset ? 3 : 4;
    return block_scales_start() + (scale_lines + block * bits) * kLineBytes;
  }
  ANYDEVICE_INLINE constexpr int superblock_bytes() const { return codes_start(blocks); }

  ANYDEVICE_INLINE constexpr int64_t panel_bytes(int64_t columns) const {
    return columns / kBlockValues / blocks * superblock_bytes();
  }
};

ANYDEVICE_INLINE constexpr Encoding encoding_of(int bits, Codes codes, Scales scales) {
  const bool has_factors = scales == Scales::BlockFactors || scales == Scales::HalfBlockFactors;
  return {bits, scales == Scales::ScaleAndOffset || scales == Scales::BlockFactors, codes,
          has_factors ? 8 : 1};
}

ANYDEVICE_INLINE constexpr Encoding encoding_of(QuantizedFormat format) {
  switch (format) {
#define ANYDEVICE_FORMAT(name, number, bits, codes, scales, layout) \
  case QuantizedFormat::name:                                       \
    return encoding_of(bits, Codes::codes, Scales::scales);
#include "ops/formats.def"
#undef ANYDEVICE_FORMAT
  }
  __builtin_unreachable();
}

// Bit n is set if some format has codes of n bits.
inline constexpr int kCodeWidths = 0
#define ANYDEVICE_FORMAT(name, number, bits, ...) | 1 << (bits)
#include "ops/formats.def"
#undef ANYDEVICE_FORMAT
    ;
static_assert((kCodeWidths & ~0b101111100) == 0, "codes_of() reads 2 to 6 bits, or 8");

// For decoders that take the format at run time.
inline constexpr bool kAllCodesAreAffine = true
#define ANYDEVICE_FORMAT(name, number, bits, codes, ...) &&Codes::codes == Codes::Affine
#include "ops/formats.def"
#undef ANYDEVICE_FORMAT
    ;

// In what follows, a Word is a uint32_t or a vector of them, and line(i) reads the i-th of some
// lines.

// In each byte, moves the `count` bits at `from` to `to`, and clears the others.
template <class Word>
ANYDEVICE_INLINE Word move_bits(Word word, int count, int from, int to) {
  const uint32_t mask = ((1U << count) - 1) * 0x01010101U << to;
  return (from > to ? word >> (from - to) : word << (to - from)) & mask;
}

// A block's first steps have the low bits of each byte of a line, which one instruction extracts.
// The high bits that those leave, line after line, are the codes of the other steps. For such a
// step this calls piece(line, count, bit of the line's byte, bit of the code).
template <class Piece>
ANYDEVICE_INLINE void for_each_piece(int bits, int step, Piece piece) {
  const int spare = 8 - bits;
  const int first = (step - bits) * bits;
  const int skipped = first % spare;
  piece(first / spare, lesser(spare - skipped, bits), bits + skipped, 0);
  const int second = spare - skipped;
  const int third = second + spare;
  if (second < bits) piece(first / spare + 1, lesser(spare, bits - second), bits, second);
  if (third < bits) piece(first / spare + 2, bits - third, bits, third);
}

// The codes of one step, from its block's lines.
template <class Line>
ANYDEVICE_INLINE auto codes_of(int bits, int step, Line line) {
  if (bits == 8 || step < bits) return move_bits(line(step), bits, 0, 0);
  decltype(line(0)) codes{};
  for_each_piece(bits, step, [&](int number, int count, int from, int to) {
    codes |= move_bits(line(number), count, from, to);
  });
  return codes;
}

// Q4_K and Q5_K have two 6-bit numbers for each block. One multiplies the superblock's first
// float16 to give the scale, and the other its second to give the offset, negated. Two lines have
// a byte for each block, and a third has four bits more.
template <class Line>
ANYDEVICE_INLINE auto scale_factor_of(int block, Line line) {
  return line(block / 4) >> (block % 4 * 8) & 63;
}
template <class Line>
ANYDEVICE_INLINE auto offset_factor_of(int block, Line line) {
  return (line(block / 4) >> (block % 4 * 8 + 6) & 3) | (line(2) >> (block * 4) & 15) << 2;
}

// Q6_K has an int8 for each half of a block, which multiplies the superblock's float16 to give the
// scale. This gives it in the highest byte.
template <class Line>
ANYDEVICE_INLINE auto half_block_factor_of(int half, Line line) {
  return line(half / 4) << (24 - half % 4 * 8);
}

// One block of one row, for code that takes rows one at a time. `Widen` turns the bits of a float16
// into a float.
template <class Widen>
class RowBlock {
 public:
  // `block` counts from the start of the row.
  ANYDEVICE_INLINE RowBlock(Encoding e, const uint8_t* panel, int row, int64_t block)
      : bits_(e.bits), zero_(static_cast<float>(e.has_offset ? 0 : e.middle_code())) {
    const int in_superblock = static_cast<int>(block) & (e.blocks - 1);
    const uint8_t* start = panel + (e.blocks > 1 ? block >> 3 : block) * e.superblock_bytes();
    const uint16_t* halves = reinterpret_cast<const uint16_t*>(start) + row;
    const Lines factors{reinterpret_cast<const uint32_t*>(start + e.block_scales_start()) + row};
    codes_ = {reinterpret_cast<const uint32_t*>(start + e.codes_start(in_superblock)) + row};
    scales_[0] = scales_[1] = Widen{}(halves[0]);
    offset_ = e.has_offset ? Widen{}(halves[kPanelRows]) : 0;
    if (e.has_half_blocks()) {
      for (int half = 0; half < 2; ++half) {
        const auto factor =
            static_cast<int32_t>(half_block_factor_of(2 * in_superblock + half, factors));
        scales_[half] *= static_cast<float>(factor >> 24);
      }
    } else if (e.blocks > 1) {
      scales_[0] = scales_[1] *= static_cast<float>(scale_factor_of(in_superblock, factors));
      offset_ *= -static_cast<float>(offset_factor_of(in_superblock, factors));
    }
  }

  // Writes the four values of a step.
  ANYDEVICE_INLINE void decode(int step, float* values) const {
    static_assert(kAllCodesAreAffine);
    const uint32_t codes = codes_from<2>(step);
    const float scale = step < kBlockSteps / 2 ? scales_[0] : scales_[1];
    for (int i = 0; i < 4; ++i) {
      values[i] = scale * (static_cast<float>(codes >> (8 * i) & 255) - zero_) + offset_;
    }
  }

  // For code that decodes the values itself.
  ANYDEVICE_INLINE uint32_t line(int number) const { return codes_(number); }
  ANYDEVICE_INLINE float scale(int half) const { return scales_[half]; }
  ANYDEVICE_INLINE float offset() const { return offset_; }

 private:
  struct Lines {
    const uint32_t* first;
    ANYDEVICE_INLINE uint32_t operator()(int64_t line) const { return first[line * kPanelRows]; }
  };

  // Tries each width that a format has, from kBits up, so that codes_of() gets a constant.
  template <int kBits>
  ANYDEVICE_INLINE uint32_t codes_from(int step) const {
    if constexpr (kBits < 8) {
      if ((kCodeWidths >> kBits & 1) == 0 || bits_ != kBits) return codes_from<kBits + 1>(step);
    }
    return codes_of(kBits, step, codes_);
  }

  int bits_;
  float zero_;
  Lines codes_;
  float scales_[2];
  float offset_;
};

}  // namespace anydevice
