// Multiplies rows of x, rounded to 8 bits, by a panel of quantized weights. Each lane of a vector
// is one row of the weights, so no sum is ever taken across lanes. Every way here adds the same
// terms in the same order, so a row's result depends neither on the others nor on the layout.

#include "backend/cpu/formats.h"
#include "backend/cpu/host/dots.h"
#include "backend/cpu/weight_blocks.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// The sums of one part of a block, for kRows rows of x that are `pitch` blocks apart, by kVectors
// vectors of the block's rows from `first` on.
template <int kRows, int kVectors, class Block, class S = typename Block::S>
ANYDEVICE_INLINE void dot_part(Words (&dots)[kRows][kVectors], const typename S::Rounded* x,
                               int64_t pitch, const Block& block, int64_t first, int part) {
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kVectors; ++i) {
    dots[i / kVectors][i % kVectors] = splat<Words>(x[i / kVectors * pitch].starts[part]);
  }
#ifdef __ARM_FEATURE_MATMUL_INT8
  if constexpr (Block::kPaired) {
    using Pair = Vec<uint64_t>;
#pragma GCC unroll 8
    for (int i = 0; i < (kRows + 1) / 2 * kVectors; ++i) {
      // A lone last row is paired with itself.
      const int row = i / kVectors * 2;
      const int other = lesser(row + 1, kRows - 1);
      const int v = i % kVectors;
      Words low = Words(zip<0>(Pair(dots[row][v]), Pair(dots[other][v])));
      Words high = low;
#pragma GCC unroll 4
      for (int step = part * S::kSteps; step < (part + 1) * S::kSteps; step += 2) {
        const auto values = Words(Pair{read<uint64_t>(x[row * pitch].steps + step),
                                       read<uint64_t>(x[other * pitch].steps + step)});
        const int64_t at = first + v * kLanes<float>;
        low = add_matrix_products(low, values, block.levels(step, 0, at));
        high = add_matrix_products(high, values, block.levels(step + 1, 0, at));
      }
      dots[row][v] = Words(zip<0>(Pair(low), Pair(high)));
      dots[other][v] = Words(zip<1>(Pair(low), Pair(high)));
    }
    return;
  }
#endif
#pragma GCC unroll 16
  for (int i = 0; i < S::kSteps * S::kWords; ++i) {
    const int step = part * S::kSteps + i / S::kWords;
    Words levels[kVectors];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v)
      levels[v] = block.levels(step, i % S::kWords, first + v * kLanes<float>);
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const auto values = splat<Words>(x[row * pitch].steps[step][i % S::kWords]);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        Words& dot = dots[row][v];
        dot = S::kShorts ? in_register(dot + multiply_shorts(Shorts(levels[v]), Shorts(values)))
                         : add_products(dot, levels[v], values);
      }
    }
  }
}

// As dot_part(), but adds the whole block's scaled products to the sums.
template <int kRows, int kVectors, class Block, class S = typename Block::S>
ANYDEVICE_INLINE void add_block(Floats (&sums)[kRows][kVectors], const typename S::Rounded* x,
                                int64_t pitch, const Block& block, int64_t first) {
#pragma GCC unroll 2
  for (int part = 0; part < S::kParts; ++part) {
    Words dots[kRows][kVectors];
    dot_part(dots, x, pitch, block, first, part);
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
ANYDEVICE_INLINE void add_blocks(float* out, const Rounded* x, int64_t pitch, int64_t begin,
                                 int64_t end, BlockAt block_at) {
  const auto place = [=](int64_t i) {
    return out + i / kVectors * kPanelRows + i % kVectors * kLanes<float>;
  };
  Floats sums[kRows][kVectors];
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = load(place(i));
  for (int64_t index = begin; index < end; ++index)
    add_block(sums, x + index, pitch, block_at(index), 0);
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kVectors; ++i) store(place(i), sums[i / kVectors][i % kVectors]);
}

ANYDEVICE_INLINE void prefetch(const uint8_t* from, int64_t bytes) {
#pragma GCC unroll 16
  for (int64_t byte = 0; byte < bytes; byte += kCacheLine) __builtin_prefetch(from + byte);
}

// The bytes of a panel for each block.
template <QuantizedFormat kFormat>
constexpr int64_t kShare = encoding_of(kFormat).superblock_bytes() / encoding_of(kFormat).blocks;

template <QuantizedFormat kFormat>
__attribute__((flatten)) void multiply_row(const PanelProduct& product) {
  using Packed = PackedBlock<kFormat>;
  // A copy, which the compiler knows that no store changes.
  const PanelProduct p = product;
  const auto* x = static_cast<const typename Packed::S::Rounded*>(p.x);
  // Another core has just written x. Each of its lines would be a wait of its own.
  prefetch(static_cast<const uint8_t*>(p.x), lesser<int64_t>(4096, p.blocks * sizeof *x));
  Packed packed[kStreams];
  // Several panels take turns by the block.
  const int64_t turn = p.count == 1 ? p.blocks : 1;
  const int64_t ahead = p.count == 1 ? kOneStreamAhead : kStreamsAhead;
  for (int64_t start = 0; start < p.blocks; start += turn) {
    for (int64_t panel = 0; panel < p.count; ++panel) {
      const auto block_at = [&](int64_t index) -> const Packed& {
        prefetch(p.panels[panel] + index * kShare<kFormat> + ahead, kShare<kFormat>);
        packed[panel].move_to(p.panels[panel], index);
        return packed[panel];
      };
      add_blocks<1, kPanelRows / kLanes<float>>(p.sums + panel * kPanelRows, x, 0, start,
                                                start + turn, block_at);
    }
  }
}

template <QuantizedFormat kFormat>
__attribute__((flatten)) void multiply_row_by_file(const PanelProduct& product) {
  const PanelProduct p = product;
  const int64_t row_bytes = p.blocks * kShare<kFormat> / kPanelRows;
  const uint8_t* wanted = p.panels[0] + kGroupRows * row_bytes;
  for (int64_t first = 0; first < p.file_rows; first += kGroupRows) {
    const auto* x = static_cast<const typename SchemeOf<kFormat>::Rounded*>(p.x);
    Floats sums[1][1] = {};
    for (Group group(p.panels[0], first, p.file_rows, row_bytes); group.offset < row_bytes;) {
      read_superblock<kFormat>(group, [&](const Head& head, int number, const auto& codes) {
        constexpr int64_t kBytes = kShare<kFormat> * kGroupRows / kPanelRows;
        prefetch(wanted, kBytes);
        wanted += kBytes;
        add_block(sums, x++, 0, FileBlock<kFormat, decltype(codes)>{head, number, codes}, 0);
      });
    }
    store(p.sums + first, sums[0][0]);
  }
}

// Asks for later weights a little at a time, so that the memory works while the CPU does.
struct Pacer {
  const uint8_t* wanted;
  int64_t step;

  ANYDEVICE_INLINE void advance() {
    const uint8_t* end = wanted + step;
#pragma GCC unroll 1
    for (; wanted < end; wanted += kCacheLine) __builtin_prefetch(wanted);
    wanted = end;
  }
};

// The rows of x that share each load of a decoded block.
constexpr int kTileRows = kRegisters == 32 ? 6 : 4;

template <class Decoded>
__attribute__((noinline, flatten)) Pacer multiply_decoded(float* sums,
                                                          const typename Decoded::S::Rounded* x,
                                                          int64_t rows, int64_t pitch,
                                                          const Decoded* decoded, int64_t count,
                                                          Pacer pacer) {
  const auto block_at = [&](int64_t index) -> const Decoded& {
    pacer.advance();
    return decoded[index];
  };
  const auto take = [&](auto height) {
    add_blocks<height(), 2>(sums, x, pitch, 0, count, block_at);
    sums += height() * kPanelRows;
    x += height() * pitch;
    rows -= height();
  };
  // Two tiles of four rows keep the multipliers busier than one of six and one of two.
  while (kTileRows > 4 && rows >= kTileRows && rows != 8)
    take(std::integral_constant<int, kTileRows>{});
  // NOLINTNEXTLINE(bugprone-infinite-loop): `take` lowers `rows`
  while (rows >= 4) take(std::integral_constant<int, 4>{});
  if (rows >= 2) take(std::integral_constant<int, 2>{});
  if (rows == 1) take(std::integral_constant<int, 1>{});
  return pacer;
}

// Decodes `count` blocks from `start` on, which are whole superblocks, of the rows from `first` on.
template <QuantizedFormat kFormat, class Decoded>
__attribute__((flatten)) Pacer decode(Decoded* to, const PanelProduct& p, int64_t first,
                                      int64_t start, int64_t count, Pacer pacer) {
  const uint8_t* panel = p.panels[0];
  if (p.file_rows == 0) {
    PackedBlock<kFormat> packed;
    for (int64_t i = 0; i < count; ++i) {
      pacer.advance();
      packed.move_to(panel, start + i);
      for (int64_t row = 0; row < Decoded::kRows; row += kGroupRows)
        to[i].fill(row, packed, first + row);
    }
    return pacer;
  }
  constexpr int64_t kBlocks = encoding_of(kFormat).blocks;
  for (int64_t row = 0; row < Decoded::kRows; row += kGroupRows) {
    Group group(panel, first + row, p.file_rows, p.blocks * kShare<kFormat> / kPanelRows);
    group.offset = start * kShare<kFormat> / kPanelRows;
    for (int64_t i = 0; i < count; i += kBlocks) {
      read_superblock<kFormat>(group, [&](const Head& head, int number, const auto& codes) {
        if (row == 0) pacer.advance();
        to[i + number].fill(row, FileBlock<kFormat, decltype(codes)>{head, number, codes}, 0);
      });
    }
  }
  return pacer;
}

template <QuantizedFormat kFormat>
void multiply_panel(const PanelProduct& p) {
  using Decoded = DecodedBlock<SchemeOf<kFormat>>;
  const auto* x = static_cast<const typename Decoded::S::Rounded*>(p.x);
  std::memset(p.sums, 0, p.count * p.rows * kPanelRows * sizeof(float));
  if (p.rows == 1)
    return p.file_rows > 0 ? multiply_row_by_file<kFormat>(p) : multiply_row<kFormat>(p);
  // This many decoded blocks stay in the first-level cache.
  constexpr int64_t kMost = (20 << 10) / sizeof(Decoded) / 8 * 8;
  Decoded decoded[kMost];
  const int64_t passes = (ceil_div(p.rows, kTileRows) + 1) * (kPanelRows / Decoded::kRows);
  Pacer pacer{p.panels[0] + (p.file_rows > 0 ? p.blocks : kMost) * kShare<kFormat>,
              kShare<kFormat> / passes};
  for (int64_t start = 0; start < p.blocks; start += kMost) {
    const int64_t count = lesser(kMost, p.blocks - start);
    for (int64_t first = 0; first < kPanelRows; first += Decoded::kRows) {
      pacer = decode<kFormat>(decoded, p, first, start, count, pacer);
      pacer = multiply_decoded(p.sums + first, x + start, p.rows, p.blocks, decoded, count, pacer);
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
