// How quantized weights lie in memory, on every device. CUDA kernels include this too.
//
// A row is a series of blocks of 32 values. Each value is scale * (level - zero) + offset. Its
// level is its code, an unsigned integer of a few bits, or else what a table has for that code.
// Some formats group 8 blocks into a superblock; in the others a superblock is one block.
//
// A GGUF file has one row after another. We keep the same number of bytes, but pack 32 rows into a
// panel, so that each row is one lane of a vector or one thread of a warp. A panel is a series of
// superblocks, each of which has:
//
//   1. its head: a float16 scale for each row, and in some formats 16 more bits for each row; or
//      else just a byte for each row;
//   2. if it has 8 blocks, a few lines with their factors, which are small integers;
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

// What a code stands for.
enum class Codes : uint8_t {
  // It is the level.
  Affine,
  // It has 4 bits, and picks the level from one of the tables of levels_of().
  Uneven,
  Float4,
};

// What a level is multiplied by, and what is then added. The first three are of one block.
enum class Scales : uint8_t {
  // A float16.
  Scale,
  // Two.
  ScaleAndOffset,
  // A byte, which is the exponent of the scale plus 128.
  Power,
  // Two float16s, and a 6-bit factor of each of them for each block.
  BlockFactors,
  // One, and a signed 6-bit factor for each block.
  SignedBlockFactors,
  // One, and an int8 factor for each half of a block.
  HalfBlockFactors,
  // One, and a signed 6-bit factor for each half of a block.
  SmallHalfBlockFactors,
  // Two, and a 4-bit factor of each of them for each half of a block.
  HalfBlockPairs,
};

inline constexpr int kBlockValues = 32;
inline constexpr int kPanelRows = 32;
inline constexpr int kLineBytes = 4 * kPanelRows;
// A step is four neighbouring values of a block, whose codes fill a word.
inline constexpr int kBlockSteps = kBlockValues / 4;

struct Encoding {
  int bits;
  Codes codes;
  Scales scales;
  // The rest follows from `scales`. With an offset, zero is 0, and without one it is the middle
  // level.
  bool has_offset;
  // Whether each half of a block has a scale of its own.
  bool has_half_blocks;
  // Of a superblock: its blocks, each row's bytes of its head, and its lines of factors.
  int blocks;
  int head_bytes;
  int factor_lines;
  // What a factor of the scale is stored above its value.
  int factor_bias;

  ANYDEVICE_INLINE constexpr int level_bits() const {
    return codes == Codes::Affine ? bits : (codes == Codes::Uneven ? 8 : 5);
  }
  ANYDEVICE_INLINE constexpr int middle_level() const { return 1 << (level_bits() - 1); }
  ANYDEVICE_INLINE constexpr int zero() const { return has_offset ? 0 : middle_level(); }

  // Where the parts of a panel's superblock start, and its size, in bytes.
  ANYDEVICE_INLINE constexpr int factors_start() const { return head_bytes * kPanelRows; }
  ANYDEVICE_INLINE constexpr int codes_start(int block) const {
    return factors_start() + (factor_lines + block * bits) * kLineBytes;
  }
  ANYDEVICE_INLINE constexpr int superblock_bytes() const { return codes_start(blocks); }

  ANYDEVICE_INLINE constexpr int64_t panel_bytes(int64_t columns) const {
    return columns / kBlockValues / blocks * superblock_bytes();
  }
};

ANYDEVICE_INLINE constexpr Encoding encoding_of(int bits, Codes codes, Scales scales) {
  switch (scales) {
    case Scales::Scale:
      return {bits, codes, scales, false, false, 1, 2, 0, 0};
    case Scales::ScaleAndOffset:
      return {bits, codes, scales, true, false, 1, 4, 0, 0};
    case Scales::Power:
      return {bits, codes, scales, false, false, 1, 1, 0, 0};
    case Scales::BlockFactors:
      return {bits, codes, scales, true, false, 8, 4, 3, 0};
    case Scales::SignedBlockFactors:
      return {bits, codes, scales, false, false, 8, 4, 1, 32};
    case Scales::HalfBlockFactors:
      return {bits, codes, scales, false, true, 8, 2, 4, 128};
    case Scales::SmallHalfBlockFactors:
      return {bits, codes, scales, false, true, 8, 2, 3, 32};
    case Scales::HalfBlockPairs:
      return {bits, codes, scales, true, true, 8, 4, 4, 0};
  }
  __builtin_unreachable();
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

// The level of each of 16 codes, four to a word. Those of Float4 are twice the floats' values.
struct Levels {
  uint32_t words[4];
};

ANYDEVICE_INLINE constexpr Levels levels_of(Codes codes) {
  constexpr int kUneven[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                             1,    13,   25,  38,  53,  69,  89,  113};
  constexpr int kFloat4[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  Levels levels{};
  for (int code = 0; code < 16; ++code) {
    const int level = codes == Codes::Uneven ? kUneven[code] + 128 : kFloat4[code] + 16;
    levels.words[code / 4] |= static_cast<uint32_t>(level) << (code % 4 * 8);
  }
  return levels;
}

// The levels of a word's four codes.
template <Codes kCodes>
ANYDEVICE_INLINE uint32_t look_up(uint32_t codes) {
  constexpr Levels kLevels = levels_of(kCodes);
  constexpr uint32_t kFirst = kLevels.words[0];
  constexpr uint32_t kSecond = kLevels.words[1];
  constexpr uint32_t kThird = kLevels.words[2];
  constexpr uint32_t kFourth = kLevels.words[3];
  if constexpr (kCodes == Codes::Affine) return codes;
#ifdef __CUDACC_RTC__
  const uint32_t nibbles = __byte_perm(codes | codes >> 4, 0, 0x4420);
  return __byte_perm(__byte_perm(kFirst, kSecond, nibbles & 0x7777),
                     __byte_perm(kThird, kFourth, nibbles & 0x7777),
                     0x3210 | (nibbles & 0x8888) >> 1);
#else
  uint32_t levels = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    const uint32_t code = codes >> shift;
    const uint64_t eight =
        (code & 8) == 0 ? uint64_t{kSecond} << 32 | kFirst : uint64_t{kFourth} << 32 | kThird;
    levels |= static_cast<uint32_t>(eight >> (code % 8 * 8) & 255) << shift;
  }
  return levels;
#endif
}

// In what follows, a Word is a uint32_t or a vector of them, and line(i) reads the i-th of some
// lines.

// In each byte, moves the `count` bits at `from` to `to`, and clears the others.
template <class Word>
ANYDEVICE_INLINE Word move_bits(const Word& word, int count, int from, int to) {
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

// The float32 bits of the scale that a byte of Scales::Power stands for.
template <class Word>
ANYDEVICE_INLINE Word power_bits(Word byte) {
  return byte < 2 ? (byte + 1) << 21 : (byte - 1) << 23;
}

// What multiplies a superblock's first float16 to give the scale of one half of a block, plus the
// encoding's `factor_bias`. `rest` is the head's other 16 bits. All but the first kind lie as in a
// file.
template <class Word, class Line>
ANYDEVICE_INLINE Word scale_factor_of(Scales scales, int block, int half, Word rest, Line line) {
  const int number = 2 * block + half;
  const int byte = number % 4 * 8;
  // Two lines have a byte for each block, and a third has four bits more.
  if (scales == Scales::BlockFactors) return line(block / 4) >> (block % 4 * 8) & 63;
  if (scales == Scales::SignedBlockFactors)
    return (line(0) >> (4 * block) & 15) | (rest >> (2 * block) & 3) << 4;
  if (scales == Scales::SmallHalfBlockFactors) {
    return (line(number / 4 % 2) >> (byte + number / 8 * 4) & 15) |
           (line(2) >> (byte + number / 4 * 2) & 3) << 4;
  }
  const Word bits = line(number / 4) >> byte;
  return scales == Scales::HalfBlockPairs ? bits & 15 : (bits & 255) ^ 128;
}

// What multiplies its second float16 to give the offset, negated.
template <class Line>
ANYDEVICE_INLINE auto offset_factor_of(Scales scales, int block, int half, Line line) {
  if (scales == Scales::HalfBlockPairs)
    return line(block / 2) >> ((block % 2 * 2 + half) * 8 + 4) & 15;
  return (line(block / 4) >> (block % 4 * 8 + 6) & 3) | (line(2) >> (block * 4) & 15) << 2;
}

// One block of one row, for code that takes rows one at a time. `Widen` turns the bits of a float16
// into a float.
template <class Widen>
class RowBlock {
 public:
  // `block` counts from the start of the row.
  ANYDEVICE_INLINE RowBlock(Encoding e, const uint8_t* panel, int row, int64_t block)
      : bits_(e.bits), kind_(e.codes), zero_(static_cast<float>(e.zero())) {
    const int in_superblock = static_cast<int>(block) & (e.blocks - 1);
    const uint8_t* start = panel + (e.blocks > 1 ? block >> 3 : block) * e.superblock_bytes();
    const uint16_t* halves = reinterpret_cast<const uint16_t*>(start) + row;
    const Lines factors{reinterpret_cast<const uint32_t*>(start + e.factors_start()) + row};
    codes_ = {reinterpret_cast<const uint32_t*>(start + e.codes_start(in_superblock)) + row};
    const float scale = e.scales == Scales::Power ? from_bits(power_bits<uint32_t>(start[row]))
                                                  : Widen{}(halves[0]);
    const uint16_t rest = e.head_bytes == 4 ? halves[kPanelRows] : 0;
    for (int half = 0; half < 2; ++half) {
      scales_[half] = scale;
      offsets_[half] = e.has_offset ? Widen{}(rest) : 0;
      if (e.blocks == 1) continue;
      const auto factor =
          static_cast<int>(scale_factor_of<uint32_t>(e.scales, in_superblock, half, rest, factors));
      scales_[half] *= static_cast<float>(factor - e.factor_bias);
      if (e.has_offset)
        offsets_[half] *=
            -static_cast<float>(offset_factor_of(e.scales, in_superblock, half, factors));
    }
  }

  // Writes the four values of a step.
  ANYDEVICE_INLINE void decode(int step, float* values) const {
    uint32_t levels = codes_from<2>(step);
    if (kind_ == Codes::Uneven) levels = look_up<Codes::Uneven>(levels);
    if (kind_ == Codes::Float4) levels = look_up<Codes::Float4>(levels);
    const float scale = step < kBlockSteps / 2 ? scales_[0] : scales_[1];
    const float offset = step < kBlockSteps / 2 ? offsets_[0] : offsets_[1];
    for (int i = 0; i < 4; ++i) {
      values[i] = scale * (static_cast<float>(levels >> (8 * i) & 255) - zero_) + offset;
    }
  }

 private:
  struct Lines {
    const uint32_t* first;
    ANYDEVICE_INLINE uint32_t operator()(int64_t line) const { return first[line * kPanelRows]; }
  };

  ANYDEVICE_INLINE static float from_bits(uint32_t bits) {
#ifdef __CUDACC_RTC__
    return __uint_as_float(bits);
#else
    return __builtin_bit_cast(float, bits);
#endif
  }

  // Tries each width that a format has, from kBits up, so that codes_of() gets a constant.
  template <int kBits>
  ANYDEVICE_INLINE uint32_t codes_from(int step) const {
    if constexpr (kBits < 8) {
      if ((kCodeWidths >> kBits & 1) == 0 || bits_ != kBits) return codes_from<kBits + 1>(step);
    }
    return codes_of(kBits, step, codes_);
  }

  int bits_;
  Codes kind_;
  float zero_;
  Lines codes_;
  float scales_[2];
  float offsets_[2];
};

}  // namespace anydevice
