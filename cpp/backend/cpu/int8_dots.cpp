// Multiplies rows of x, rounded to 8 bits, by a panel of quantized weights. Each lane of a vector
// is one row of the weights, so no sum is ever taken across lanes.

#include "backend/cpu/elementary.h"
#include "backend/cpu/formats.h"
#include "backend/cpu/host/dots.h"
#include "backend/cpu/integer_products.h"
#include "backend/cpu/span.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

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

// The next two classes give one block of a panel. `row` is the first of a vector's rows.

// Decodes a block's codes as they are used.
template <QuantizedFormat kFormat>
class PackedBlock {
 public:
  using S = SchemeOf<kFormat>;

  // Moves to one of a panel's blocks. For the first call and after a jump, `is_next` is false.
  ANYDEVICE_INLINE void move_to(const uint8_t* panel, uint64_t index, bool is_next) {
    superblock_ = panel + index / kEncoding.blocks * kEncoding.superblock_bytes();
    block_ = static_cast<int>(index % kEncoding.blocks);
    // Only 8-bit codes are read in order, which the CPU's own prefetching needs.
    constexpr int64_t kShare =
        kEncoding.bits == 8 ? 0 : kEncoding.superblock_bytes() / kEncoding.blocks;
#pragma GCC unroll 16
    for (int64_t byte = 0; byte < kShare; byte += kCacheLine)
      __builtin_prefetch(panel + index * kShare + byte + kPrefetchBytes);
    if (kEncoding.blocks > 1 && (block_ == 0 || !is_next)) decode_factors();
  }

  // With shorts, `which` is 0 for the first and third codes, and 1 for the others.
  ANYDEVICE_INLINE Words codes(int step, int which, int64_t row) const {
    Words all = codes_of(kEncoding.bits, step, lines(kEncoding.codes_start(block_), row));
    if constexpr (kEncoding.codes != Codes::Affine) all = look_up_all<kEncoding.codes>(all);
    if (S::kShorts) return Words(which == 0 ? Shorts(all) & 255 : Shorts(all) >> 8);
    return kEncoding.level_bits() == 8 && kSignedCodes ? all ^ 0x80808080 : all;
  }

  ANYDEVICE_INLINE Floats scale(int part, int64_t row) const {
    if constexpr (kEncoding.scales == Scales::Power) {
      return Floats(power_bits(
          convert_lanes<uint32_t>(read<Vec<uint8_t, kLanes<float>>>(superblock_ + row))));
    }
    return kEncoding.blocks == 1 ? float16(0, row) : load(&factors_[block_][part][row]);
  }

  // The value of the middle code.
  ANYDEVICE_INLINE Floats offset(int part, int64_t row) const {
    return kEncoding.blocks == 1 ? centred(float16(0, row), float16(1, row))
                                 : scale(S::kParts + part, row);
  }

 private:
  static constexpr Encoding kEncoding = encoding_of(kFormat);
  static constexpr int64_t kPrefetchBytes = 1280;

  ANYDEVICE_INLINE auto lines(int start, int64_t row) const {
    return [first = superblock_ + start + 4 * row](int64_t line)
               __attribute__((always_inline)) { return read<Words>(first + line * kLineBytes); };
  }
  ANYDEVICE_INLINE Floats float16(int64_t which, int64_t row) const {
    return from_float16(read<Halves>(superblock_ + 2 * (which * kPanelRows + row)));
  }
  ANYDEVICE_INLINE static Floats centred(Floats scale, Floats offset) {
    return mul_add(scale, splat<Floats>(kEncoding.middle_level()), offset);
  }

  // For all of a superblock at once, where every shift is a constant.
  ANYDEVICE_INLINE void decode_factors() {
    for (int64_t row = 0; row < kPanelRows; row += kLanes<float>) {
      const Floats first = float16(0, row);
      const Floats second = S::kHasOffset ? -float16(1, row) : first;
      const Words rest =
          convert_lanes<uint32_t>(read<Halves>(superblock_ + 2 * (kPanelRows + row)));
      Words words[4] = {};
#pragma GCC unroll 4
      for (int i = 0; i < kEncoding.factor_lines; ++i)
        words[i] = lines(kEncoding.factors_start(), row)(i);
      const auto line = [&](int i) { return words[i]; };
#pragma GCC unroll 16
      for (int i = 0; i < kEncoding.blocks * S::kParts; ++i) {
        const int block = i / S::kParts;
        const int part = i % S::kParts;
        const Ints factor = Ints(scale_factor_of(kEncoding.scales, block, part, rest, line));
        const Floats scale = first * convert_lanes<float>(factor - kEncoding.factor_bias);
        store(&factors_[block][part][row], scale);
        if constexpr (S::kHasOffset) {
          const Ints other = Ints(offset_factor_of(kEncoding.scales, block, part, line));
          store(&factors_[block][S::kParts + part][row],
                centred(scale, second * convert_lanes<float>(other)));
        }
      }
    }
  }

  // For a superblock of several blocks: the scale of each part of each, and then the offsets.
  alignas(kCacheLine) float factors_[kEncoding.blocks][S::kFactors][kPanelRows];
  const uint8_t* superblock_;
  int block_;
};

// Two vectors' rows of a block, which have been decoded once for many rows of x.
template <class OwnScheme>
struct alignas(kCacheLine) DecodedBlock {
  using S = OwnScheme;
  static constexpr int64_t kRows = 2 * kLanes<float>;

  uint32_t lines[kBlockSteps][S::kWords][kRows];
  // Each part's scales, and then the offsets.
  float factors[S::kFactors][kRows];

  template <class Packed>
  ANYDEVICE_INLINE void fill(const Packed& from, int64_t first_row) {
    for (int row = 0; row < kRows; row += kLanes<float>) {
#pragma GCC unroll 16
      for (int i = 0; i < kBlockSteps * S::kWords; ++i) {
        write(&lines[i / S::kWords][i % S::kWords][row],
              from.codes(i / S::kWords, i % S::kWords, first_row + row));
      }
      for (int part = 0; part < S::kParts; ++part) {
        write(&factors[part][row], from.scale(part, first_row + row));
        if constexpr (S::kHasOffset)
          write(&factors[S::kParts + part][row], from.offset(part, first_row + row));
      }
    }
  }

  ANYDEVICE_INLINE Words codes(int step, int which, int64_t row) const {
    return read<Words>(&lines[step][which][row]);
  }
  ANYDEVICE_INLINE Floats scale(int part, int64_t row) const { return load(&factors[part][row]); }
  ANYDEVICE_INLINE Floats offset(int part, int64_t row) const {
    return scale(S::kParts + part, row);
  }
};

// Adds one block's products to kRows by kVectors sums, which start at the panel's row `first`. The
// rows of x are `pitch` blocks apart.
template <int kRows, int kVectors, class Block, class S = typename Block::S>
ANYDEVICE_INLINE void add_block(Floats (&sums)[kRows][kVectors], const typename S::Rounded* x,
                                int64_t pitch, const Block& block, int64_t first) {
#pragma GCC unroll 2
  for (int part = 0; part < S::kParts; ++part) {
    Words dots[kRows][kVectors];
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors; ++i) {
      dots[i / kVectors][i % kVectors] = splat<Words>(x[i / kVectors * pitch].starts[part]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < S::kSteps * S::kWords; ++i) {
      const int step = part * S::kSteps + i / S::kWords;
      Words codes[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        codes[v] = block.codes(step, i % S::kWords, first + v * kLanes<float>);
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
        const auto values = splat<Words>(x[row * pitch].steps[step][i % S::kWords]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          Words& dot = dots[row][v];
          dot = S::kShorts ? in_register(dot + multiply_shorts(Shorts(codes[v]), Shorts(values)))
                           : add_products(dot, codes[v], values);
        }
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors; ++i) {
      const auto& rounded = x[i / kVectors * pitch];
      const int64_t row = first + i % kVectors * kLanes<float>;
      const Words dot = dots[i / kVectors][i % kVectors];
      Floats& sum = sums[i / kVectors][i % kVectors];
      sum = mul_add(convert_lanes<float>(Ints(S::kShorts ? dot : total_of(dot))),
                    block.scale(part, row) * rounded.scale, sum);
      if constexpr (S::kHasOffset)
        sum = mul_add(block.offset(part, row), splat<Floats>(rounded.totals[part]), sum);
    }
  }
}

// Adds to kRows by kVectors sums at `out` their products with the blocks that block_at(index)
// gives.
template <int kRows, int kVectors, class Rounded, class BlockAt>
ANYDEVICE_INLINE void add_blocks(float* out, const Rounded* x, int64_t pitch, int64_t blocks,
                                 BlockAt block_at, int64_t first) {
  const auto place = [=](int64_t i) {
    return out + i / kVectors * kPanelRows + i % kVectors * kLanes<float>;
  };
  Floats sums[kRows][kVectors];
#pragma GCC unroll 8
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = load(place(i));
  for (int64_t index = 0; index < blocks; ++index)
    add_block(sums, x + index, pitch, block_at(index), first);
#pragma GCC unroll 8
  for (int i = 0; i < kRows * kVectors; ++i) store(place(i), sums[i / kVectors][i % kVectors]);
}

// The vectors that one row of x meets at a time.
constexpr int kWidest = lesser<int>(4, kPanelRows / kLanes<float>);
// The rows of x that share each load of a decoded block.
constexpr int kTileRows = 4;

template <class Decoded>
__attribute__((noinline, flatten)) void multiply_decoded(float* sums,
                                                         const typename Decoded::S::Rounded* x,
                                                         int64_t rows, int64_t pitch,
                                                         const Decoded* decoded, int64_t count) {
  const auto block_at = [decoded](int64_t index) -> const Decoded& { return decoded[index]; };
  int64_t row = 0;
  for (; row + kTileRows <= rows; row += kTileRows) {
    add_blocks<kTileRows, 2>(sums + row * kPanelRows, x + row * pitch, pitch, count, block_at, 0);
  }
  for (; row < rows; ++row)
    add_blocks<1, 2>(sums + row * kPanelRows, x + row * pitch, 0, count, block_at, 0);
}

// Both ways add the same terms in the same order, so a row's result does not depend on the others.
template <QuantizedFormat kFormat>
__attribute__((flatten)) void multiply_panel(const PanelProduct& product) {
  using Packed = PackedBlock<kFormat>;
  // A copy, which the compiler knows that no store changes.
  const PanelProduct p = product;
  const auto* x = static_cast<const typename Packed::S::Rounded*>(p.x);
  Packed packed[kStreams];
  std::memset(p.sums, 0, p.count * p.rows * kPanelRows * sizeof(float));
  if (p.rows <= kStreamedRows) {
    // Another core has just written x. Each of its lines would be a wait of its own.
    for (int64_t index = 0; index < p.rows * p.blocks; ++index) __builtin_prefetch(x + index);
    for (int64_t row = 0; row < p.rows; ++row, x += p.blocks) {
      for (int64_t index = 0; index < p.blocks; ++index) {
        for (int64_t panel = 0; panel < p.count; ++panel) {
          Packed& block = packed[panel];
          block.move_to(p.panels[panel], index, index > 0);
          float* sums = p.sums + (panel * p.rows + row) * kPanelRows;
          for (int64_t first = 0; first < kPanelRows; first += kWidest * kLanes<float>) {
            add_blocks<1, kWidest>(
                sums + first, x + index, 0, 1, [&](int64_t) -> const Packed& { return block; },
                first);
          }
        }
      }
    }
    return;
  }
  using Decoded = DecodedBlock<typename Packed::S>;
  // These stay in the first-level cache.
  constexpr int64_t kMost = (20 << 10) / sizeof(Decoded);
  Decoded decoded[kMost];
  const int64_t each = ceil_div(p.blocks, greater<int64_t>(1, ceil_div(p.blocks, kMost)));
  for (int64_t start = 0; start < p.blocks; start += each) {
    const int64_t count = lesser(each, p.blocks - start);
    for (int64_t first = 0; first < kPanelRows; first += Decoded::kRows) {
      for (int64_t i = 0; i < count; ++i) {
        packed[0].move_to(p.panels[0], start + i, i > 0);
        decoded[i].fill(packed[0], first);
      }
      multiply_decoded(p.sums + first, x + start, p.rows, p.blocks, decoded, count);
    }
  }
}

}  // namespace

Int8Dots int8_dots(QuantizedFormat format) {
  Int8Dots dots{};
  with_format(format, [&](auto tag) {
    constexpr QuantizedFormat kFormat = decltype(tag)::kValue;
    dots = {round_blocks<kFormat>, sizeof(typename SchemeOf<kFormat>::Rounded),
            multiply_panel<kFormat>};
  });
  return dots;
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
