// Multiplies rows of x, rounded to 8 bits, by a panel of quantized weights. Each lane of a vector
// is one row of the weights, so no sum is ever taken across lanes.

#include "cpu/elementary.h"
#include "cpu/formats.h"
#include "cpu/host/dots.h"
#include "cpu/span.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

using Floats = Vec<float>;
using Words = Vec<uint32_t>;
using Ints = Vec<int32_t>;

// add_products() multiplies four codes by four values of x in each lane, and adds them to its sum.
// With an instruction for that, a sum has 32 bits. Without one, it is two sums of 16 bits, one for
// the first two products and one for the others, and total_of() adds those.
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)
constexpr bool kWideSums = true;

ANYDEVICE_INLINE Words add_products(Words sums, Words codes, Words x) {
#if defined(__AVX512VNNI__)
  return Words(_mm512_dpbusd_epi32(__m512i(sums), __m512i(codes), __m512i(x)));
#elif defined(__AVXVNNI__)
  return Words(_mm256_dpbusd_avx_epi32(__m256i(sums), __m256i(codes), __m256i(x)));
#else
  return Words(vdotq_s32(int32x4_t(sums), int8x16_t(codes), int8x16_t(x)));
#endif
}

ANYDEVICE_INLINE Ints total_of(Words sums) { return Ints(sums); }
#else
constexpr bool kWideSums = false;

ANYDEVICE_INLINE Words add_products(Words sums, Words codes, Words x) {
  using Shorts = Vec<uint16_t>;
#if defined(__AVX2__)
  using Raw = Vec<long long>;
  return Words(
      in_register(Shorts(sums) + Shorts(ANYDEVICE_X86(maddubs_epi16)(Raw(codes), Raw(x)))));
#else
  const auto even = Shorts(Vec<int16_t>(Shorts(x) << 8) >> 8);
  const auto odd = Shorts(Vec<int16_t>(x) >> 8);
  return Words(Shorts(sums) + (Shorts(codes) & 255) * even + (Shorts(codes) >> 8) * odd);
#endif
}

ANYDEVICE_INLINE Ints total_of(Words sums) {
#if defined(__x86_64__)
  using Raw = Vec<long long>;
  return Ints(ANYDEVICE_X86(madd_epi16)(Raw(sums), Raw(splat<Words>(0x10001))));
#else
  return (Ints(sums << 16) >> 16) + (Ints(sums) >> 16);
#endif
}
#endif

// Arm's instruction takes the codes as signed.
#ifdef __ARM_FEATURE_DOTPROD
constexpr bool kSignedCodes = true;
#else
constexpr bool kSignedCodes = false;
#endif

// A block is summed in one or two parts, each with a scale of its own. A part's sum starts from its
// middle code times the sum of x, negated. So it ends as if the codes were signed, which fits in 16
// bits for every format, though it may wrap on the way.
enum class Parts : uint8_t {
  Whole,
  // The first 16 values, and the others.
  Halves,
  // The low four bits of 8-bit codes, and the high ones.
  Nibbles,
};

constexpr Parts parts_of(Encoding e) {
  if (e.has_half_blocks()) return Parts::Halves;
  return e.bits == 8 && !kWideSums ? Parts::Nibbles : Parts::Whole;
}

constexpr int count_of(Parts parts) { return parts == Parts::Whole ? 1 : 2; }
constexpr int steps_of(Parts parts) { return kBlockSteps / (parts == Parts::Halves ? 2 : 1); }
constexpr int first_step_of(Parts parts, int part) { return parts == Parts::Halves ? 4 * part : 0; }

constexpr int middle_code_of(Encoding e, int part) {
  if (parts_of(e) == Parts::Nibbles) return 8 * part;
  return e.bits == 8 && kSignedCodes ? 0 : e.middle_code();
}

// The sums of the first two and of the last two codes of each of some steps.
ANYDEVICE_INLINE Vec<int16_t, 2> sums_of_pairs(const int8_t* codes, int steps) {
  using Shorts = Vec<int16_t, 8>;
  Shorts sums{};
  for (int step = 0; step < steps; step += 4) {
    const auto pairs = read<Vec<uint16_t, 8>>(codes + ptrdiff_t{4} * step);
    sums += (Shorts(pairs << 8) >> 8) + (Shorts(pairs) >> 8);
  }
  sums += shuffle<4, 5, 6, 7, 0, 1, 2, 3>(sums, sums);
  sums += shuffle<2, 3, 0, 1, 6, 7, 4, 5>(sums, sums);
  return read<Vec<int16_t, 2>>(&sums);
}

template <QuantizedFormat kFormat>
void round_blocks(RoundedBlock* to, const float* from, int64_t blocks) {
  constexpr Encoding kEncoding = encoding_of(kFormat);
  constexpr Parts kParts = parts_of(kEncoding);
  constexpr int kVectors = kBlockValues / kLanes<float>;
  for (const RoundedBlock* end = to + blocks; to < end; ++to, from += kBlockValues) {
    // As integers, magnitudes keep their order, and NaN is the largest.
    Floats values[kVectors];
    Ints largest{};
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      values[v] = load(from + v * kLanes<float>);
      largest = max_or_second(largest, Ints(absolute(values[v])));
    }
    const auto size = bit_cast<float>(fold(largest, [](auto a, auto b) { return a > b ? a : b; }));
    // A block that is not finite makes its results NaN. One so small that 127 over it would be
    // infinite counts as zeros.
    const bool usable = size >= 0x1p-120F && size < kInfinity<float>;
    to->scale = usable ? size * (1.0F / 127) : size - size;
    const auto factor = splat<Floats>(usable ? 127 / size : 0);
    Ints codes[kVectors] = {};
#pragma GCC unroll 8
    for (int v = 0; v < kVectors && usable; ++v) {
      constexpr float kRounder = Format<float>::kRounder;
      codes[v] = Ints(values[v] * factor + kRounder) - Ints(splat<Floats>(kRounder));
    }
    write_as_int8(to->codes, codes);
    int total = 0;
    for (int part = 0; part < count_of(kParts); ++part) {
      const auto sums =
          sums_of_pairs(to->codes + 4 * first_step_of(kParts, part), steps_of(kParts));
      const int middle = middle_code_of(kEncoding, part);
      total = sums[0] + sums[1];
      to->starts[part] =
          kWideSums ? -middle * total : bit_cast<int32_t>(sums * static_cast<int16_t>(-middle));
    }
    // The formats that have offsets have one part.
    to->total = to->scale * static_cast<float>(total);
  }
}

// The next two classes give one block of a panel. `row` is the first of a vector's rows.

// Decodes a block as it is used.
template <QuantizedFormat kFormat>
struct PackedBlock {
  static constexpr Encoding kEncoding = encoding_of(kFormat);
  static constexpr Parts kParts = parts_of(kEncoding);
  static constexpr bool kHasOffset = kEncoding.has_offset;

  const uint8_t* superblock;
  int block;

  ANYDEVICE_INLINE PackedBlock(const uint8_t* panel, uint64_t index)
      : superblock(panel + index / kEncoding.blocks * kEncoding.superblock_bytes()),
        block(static_cast<int>(index % kEncoding.blocks)) {}

  ANYDEVICE_INLINE auto lines(int start, int64_t row) const {
    return [first = superblock + start + 4 * row](int64_t line)
               __attribute__((always_inline)) { return read<Words>(first + line * kLineBytes); };
  }
  ANYDEVICE_INLINE Floats float16(int64_t which, int64_t row) const {
    return from_float16(read<Halves>(superblock + 2 * (which * kPanelRows + row)));
  }

  ANYDEVICE_INLINE Words codes(int part, int step, int64_t row) const {
    const Words all = codes_of(kEncoding.bits, first_step_of(kParts, part) + step,
                               lines(kEncoding.codes_start(block), row));
    if (kParts == Parts::Nibbles) return move_bits(all, 4, 4 * part, 0);
    return kEncoding.bits == 8 && kSignedCodes ? all ^ 0x80808080 : all;
  }

  ANYDEVICE_INLINE Floats scale(int part, int64_t row) const {
    const auto factors = lines(kEncoding.block_scales_start(), row);
    if (kParts == Parts::Halves) {
      return float16(0, row) *
             convert_lanes<float>(Ints(half_block_factor_of(2 * block + part, factors)) >> 24);
    }
    if (kEncoding.blocks == 1) return part == 0 ? float16(0, row) : float16(0, row) * 16;
    return float16(0, row) * convert_lanes<float>(Ints(scale_factor_of(block, factors)));
  }

  // The value of the middle code.
  ANYDEVICE_INLINE Floats offset(int64_t row) const {
    Floats own = float16(1, row);
    if (kEncoding.blocks > 1) {
      const Words factor = offset_factor_of(block, lines(kEncoding.block_scales_start(), row));
      own *= -convert_lanes<float>(Ints(factor));
    }
    return mul_add(scale(0, row), splat<Floats>(kEncoding.middle_code()), own);
  }
};

// A block that has been decoded once, for many rows of x.
template <Parts kOwnParts, bool kOwnOffset>
struct alignas(kCacheLine) DecodedBlock {
  static constexpr Parts kParts = kOwnParts;
  static constexpr bool kHasOffset = kOwnOffset;

  uint32_t all_codes[count_of(kParts)][steps_of(kParts)][kPanelRows];
  // Each part's scales, and then the offsets.
  float factors[count_of(kParts) + (kHasOffset ? 1 : 0)][kPanelRows];

  template <class Packed>
  ANYDEVICE_INLINE void fill(const Packed& from) {
    for (int row = 0; row < kPanelRows; row += kLanes<float>) {
#pragma GCC unroll 2
      for (int part = 0; part < count_of(kParts); ++part) {
#pragma GCC unroll 8
        for (int step = 0; step < steps_of(kParts); ++step) {
          write(&all_codes[part][step][row], from.codes(part, step, row));
        }
        write(&factors[part][row], from.scale(part, row));
      }
      if constexpr (kHasOffset) write(&factors[count_of(kParts)][row], from.offset(row));
    }
  }

  ANYDEVICE_INLINE Words codes(int part, int step, int64_t row) const {
    return read<Words>(&all_codes[part][step][row]);
  }
  ANYDEVICE_INLINE Floats scale(int part, int64_t row) const { return load(&factors[part][row]); }
  ANYDEVICE_INLINE Floats offset(int64_t row) const { return scale(count_of(kParts), row); }
};

// Adds one block's products to kRows by kVectors sums, which start at the panel's row `first`. The
// rows of x are `pitch` blocks apart.
template <int kRows, int kVectors, class Block>
ANYDEVICE_INLINE void add_block(Floats (&sums)[kRows][kVectors], const RoundedBlock* x,
                                int64_t pitch, const Block& block, int64_t first) {
#pragma GCC unroll 2
  for (int part = 0; part < count_of(Block::kParts); ++part) {
    Words dots[kRows][kVectors] = {};
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors && (Block::kParts != Parts::Nibbles || part > 0); ++i) {
      dots[i / kVectors][i % kVectors] = splat<Words>(x[i / kVectors * pitch].starts[part]);
    }
#pragma GCC unroll 8
    for (int step = 0; step < steps_of(Block::kParts); ++step) {
      const int column = 4 * (first_step_of(Block::kParts, part) + step);
      Words codes[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        codes[v] = block.codes(part, step, first + v * kLanes<float>);
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
        const auto values = splat<Words>(read<uint32_t>(x[row * pitch].codes + column));
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v)
          dots[row][v] = add_products(dots[row][v], codes[v], values);
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors; ++i) {
      const RoundedBlock& own = x[i / kVectors * pitch];
      const int64_t row = first + i % kVectors * kLanes<float>;
      Floats& sum = sums[i / kVectors][i % kVectors];
      sum = mul_add(convert_lanes<float>(total_of(dots[i / kVectors][i % kVectors])),
                    block.scale(part, row) * own.scale, sum);
      if constexpr (Block::kHasOffset)
        sum = mul_add(block.offset(row), splat<Floats>(own.total), sum);
    }
  }
}

// Adds to kRows rows of sums the products with the blocks that block_at(index) gives.
template <int kRows, int kVectors, class BlockAt>
ANYDEVICE_INLINE void add_blocks(float* out, const RoundedBlock* x, int64_t pitch, int64_t blocks,
                                 BlockAt block_at) {
  for (int64_t first = 0; first < kPanelRows; first += kVectors * kLanes<float>) {
    Floats sums[kRows][kVectors];
#pragma GCC unroll 8
    for (int64_t row = 0; row < kRows; ++row) {
      std::memcpy(sums[row], out + row * kPanelRows + first, sizeof sums[row]);
    }
    for (int64_t index = 0; index < blocks; ++index) {
      add_block(sums, x + index, pitch, block_at(index), first);
    }
#pragma GCC unroll 8
    for (int64_t row = 0; row < kRows; ++row) {
      std::memcpy(out + row * kPanelRows + first, sums[row], sizeof sums[row]);
    }
  }
}

// The vectors that one row of x meets at a time.
constexpr int kWidest = lesser<int>(4, kPanelRows / kLanes<float>);
// The rows of x that share each load of a decoded block.
constexpr int kTileRows = 4;
// How far ahead of their use the weights are asked for. The CPU's own prefetching stops at each
// page's end.
constexpr int64_t kPrefetchBytes = 4096;

template <class Packed>
ANYDEVICE_INLINE Packed read_ahead(const uint8_t* panel, int64_t index) {
  constexpr int64_t kShare = Packed::kEncoding.superblock_bytes() / Packed::kEncoding.blocks;
#pragma GCC unroll 32
  for (int64_t byte = 0; byte < kShare; byte += kCacheLine) {
    __builtin_prefetch(panel + index * kShare + kPrefetchBytes + byte);
  }
  return {panel, static_cast<uint64_t>(index)};
}

template <class Decoded>
__attribute__((noinline, flatten)) void multiply_decoded(const PanelProduct& p, int64_t first,
                                                         const Decoded* decoded, int64_t count) {
  const auto block_at = [decoded](int64_t index) -> const Decoded& { return decoded[index]; };
  int64_t row = 0;
  for (; row + kTileRows <= p.rows; row += kTileRows) {
    add_blocks<kTileRows, 2>(p.sums + row * kPanelRows, p.x + row * p.blocks + first, p.blocks,
                             count, block_at);
  }
  for (; row < p.rows; ++row) {
    add_blocks<1, kWidest>(p.sums + row * kPanelRows, p.x + row * p.blocks + first, 0, count,
                           block_at);
  }
}

// Both ways add the same terms in the same order, so a row's result does not depend on the others.
template <QuantizedFormat kFormat>
__attribute__((flatten)) void multiply_panel(const PanelProduct& p) {
  using Packed = PackedBlock<kFormat>;
  std::memset(p.sums, 0, p.rows * kPanelRows * sizeof(float));
  if (p.rows <= 2) {
    for (int64_t row = 0; row < p.rows; ++row) {
      add_blocks<1, kWidest>(
          p.sums + row * kPanelRows, p.x + row * p.blocks, 0, p.blocks,
          [panel = p.panel](int64_t index) { return read_ahead<Packed>(panel, index); });
    }
    return;
  }
  using Decoded = DecodedBlock<Packed::kParts, Packed::kHasOffset>;
  // These stay in the first-level cache.
  constexpr int64_t kMost = (24 << 10) / sizeof(Decoded);
  Decoded decoded[kMost];
  const int64_t each = ceil_div(p.blocks, greater<int64_t>(1, ceil_div(p.blocks, kMost)));
  for (int64_t first = 0; first < p.blocks; first += each) {
    const int64_t count = lesser(each, p.blocks - first);
    for (int64_t i = 0; i < count; ++i) decoded[i].fill(read_ahead<Packed>(p.panel, first + i));
    multiply_decoded(p, first, decoded, count);
  }
}

void round_for(QuantizedFormat format, RoundedBlock* to, const float* from, int64_t blocks) {
  with_format(format, [&](auto tag) { round_blocks<decltype(tag)::kValue>(to, from, blocks); });
}

void multiply(QuantizedFormat format, const PanelProduct& product) {
  with_format(format, [&](auto tag) { multiply_panel<decltype(tag)::kValue>(product); });
}

}  // namespace

extern const Int8Dots kInt8Dots = {round_for, multiply};

}  // namespace anydevice::cpu::ANYDEVICE_ISA
