// Turns rows of GGUF's blocks into a panel; see ops/quantized.h.

#include "backend/cpu/kernels.h"
#include "backend/cpu/simd.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

using Words = Vec<uint32_t, kPairBytes / 4>;
constexpr int kGroupRows = kLanesOf<Words>;

// One superblock of a few rows, with a lane for each row.
struct Group {
  // Each row's start, and how far along the rows the superblock is.
  const uint8_t* rows[kGroupRows];
  int64_t offset;

  // The kCount words that start at byte `at`. kCount is a multiple of 4.
  template <int kCount>
  ANYDEVICE_INLINE void read_words(int64_t at, Words* words) const {
#pragma GCC unroll 8
    for (int first = 0; first < kCount; first += 4, at += 16) {
      Words lines[4];
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        lines[i] =
            Words(read_pair(rows[i] + offset + at, rows[(i + 4) % kGroupRows] + offset + at));
      }
#pragma GCC unroll 2
      for (int half = 0; half < 2; ++half) {
        const Words even = half == 0 ? zip<0>(lines[0], lines[2]) : zip<1>(lines[0], lines[2]);
        const Words odd = half == 0 ? zip<0>(lines[1], lines[3]) : zip<1>(lines[1], lines[3]);
        words[first + 2 * half] = zip<0>(even, odd);
        words[first + 2 * half + 1] = zip<1>(even, odd);
      }
    }
  }

  template <class T>
  ANYDEVICE_INLINE void copy_each(uint8_t* to, int64_t at) const {
#pragma GCC unroll 8
    for (int64_t i = 0; i < kGroupRows; ++i)
      write(to + sizeof(T) * i, read<T>(rows[i] + offset + at));
  }
};

ANYDEVICE_INLINE void write_line(uint8_t* first, int64_t line, Words words) {
  write(first + line * kLineBytes, words);
}

// The reverse of codes_of(), for the block whose steps' codes are codes(step).
template <int kBits, class CodesAt>
ANYDEVICE_INLINE void write_codes(uint8_t* to, CodesAt codes) {
  Words lines[kBits];
#pragma GCC unroll 8
  for (int step = 0; step < kBits; ++step) lines[step] = codes(step);
#pragma GCC unroll 6
  for (int step = kBits; step < kBlockSteps; ++step) {
    for_each_piece(kBits, step, [&](int line, int count, int at, int from) {
      lines[line] |= move_bits(codes(step), count, from, at);
    });
  }
#pragma GCC unroll 8
  for (int line = 0; line < kBits; ++line) write_line(to, line, lines[line]);
}

// The file layouts of formats.def. Each has the place of a superblock's head, which may
// count from its end. Its pack_codes() gets the start of the panel's superblock, moved to the
// group's first lane, and writes all but the head.
struct Bytes {
  static constexpr int kScaleAt = 0;
};
struct Nibbles {
  static constexpr int kScaleAt = 0;
};
struct FactorsFirst {
  static constexpr int kScaleAt = 0;
};
struct PairsFirst {
  static constexpr int kScaleAt = -4;
};
struct ThirdBitsFirst {
  static constexpr int kScaleAt = -2;
};
struct BlocksOfNibbles {
  static constexpr int kScaleAt = 0;
};
struct FactorsLast {
  static constexpr int kScaleAt = -2;
};

// After the scale, an int8 for each value.
template <int kBits>
ANYDEVICE_INLINE void pack_codes(Bytes /*layout*/, Encoding e, uint8_t* to, const Group& group) {
  Words words[8];
  group.read_words<8>(2, words);
#pragma GCC unroll 8
  for (int i = 0; i < 8; ++i) write_line(to + e.codes_start(0), i, words[i] ^ 0x80808080);
}

// After the head, a word with each value's fifth bit if there is one. Then the low four bits
// of values i and i + 16 share byte i.
template <int kBits>
ANYDEVICE_INLINE void pack_codes(Nibbles /*layout*/, Encoding e, uint8_t* to, const Group& group) {
  const int start = e.head_bytes;
  Words words[4] = {};
  if (kBits == 5) group.read_words<4>(start, words);
  // Bit 4 * step + i must go to 8 * i + step. Each round exchanges two bits of a bit's number.
  Words fifth = words[0];
  const auto exchange = [&](int distance, uint32_t lower) {
    const Words differs = (fifth ^ fifth >> distance) & lower;
    fifth ^= differs | differs << distance;
  };
  exchange(3, 0x0a0a0a0a);
  exchange(6, 0x00cc00cc);
  exchange(12, 0x0000f0f0);
  exchange(8, 0x0000ff00);
  group.read_words<4>(kBits == 5 ? start + 4 : start, words);
  write_codes<kBits>(to + e.codes_start(0), [&](int step) {
    return move_bits(words[step % 4], 4, step / 4 * 4, 0) | move_bits(fifth, 1, step, 4);
  });
}

// Q4_K and Q5_K. After the float16s come 12 bytes of 6-bit factors, and for Q5_K 32 bytes whose bit
// b belongs to block b. Then each two blocks share 32 bytes.
template <int kBits>
ANYDEVICE_INLINE void pack_codes(FactorsFirst /*layout*/, Encoding e, uint8_t* to,
                                 const Group& group) {
  Words head[4];
  group.read_words<4>(0, head);
  // The first four blocks' factors are the low bits of two words. Those words' high bits and a
  // third word make up the rest.
  const auto factors = [&](int which, int half) {
    if (half == 0) return move_bits(head[1 + which], 6, 0, 0);
    return move_bits(head[3], 4, 4 * which, 0) | move_bits(head[1 + which], 2, 6, 4);
  };
  Words rest{};
  for (int half = 0; half < 2; ++half) {
    write_line(to + e.factors_start(), half,
               factors(0, half) | move_bits(factors(1, half), 2, 0, 6));
    for (int i = 0; i < 4; ++i)
      rest |= (factors(1, half) >> (8 * i + 2) & 15) << (16 * half + 4 * i);
  }
  write_line(to + e.factors_start(), 2, rest);

  Words high[8] = {};
  if (kBits == 5) group.read_words<8>(16, high);
  for (int block = 0; block < 8; block += 2) {
    Words low[8];
    group.read_words<8>((kBits == 5 ? 48 : 16) + 16 * block, low);
#pragma GCC unroll 2
    for (int odd = 0; odd < 2; ++odd) {
      write_codes<kBits>(to + e.codes_start(block + odd), [&](int step) {
        return move_bits(low[step], 4, 4 * odd, 0) | move_bits(high[step], 1, block + odd, 4);
      });
    }
  }
}

// Q6_K has 128 bytes of low bits, 64 of high ones, the 16 factors and then its float16. Each four
// blocks share 64 bytes of the first and 32 of the second.
template <int kBits>
ANYDEVICE_INLINE void pack_codes(FactorsLast /*layout*/, Encoding e, uint8_t* to,
                                 const Group& group) {
  Words factors[4];
  group.read_words<4>(192, factors);
  for (int i = 0; i < 4; ++i) write_line(to + e.factors_start(), i, factors[i]);
  for (int first = 0; first < 8; first += 4) {
    Words low[16];
    Words high[8];
    group.read_words<16>(int64_t{16} * first, low);
    group.read_words<8>(128 + 8 * first, high);
#pragma GCC unroll 4
    for (int block = 0; block < 4; ++block) {
      write_codes<kBits>(to + e.codes_start(first + block), [&](int step) {
        return move_bits(low[block % 2 * 8 + step], 4, block / 2 * 4, 0) |
               move_bits(high[step], 2, 2 * block, 4);
      });
    }
  }
}

// In Q2_K and Q3_K, each four blocks share 32 bytes from `start` on. Bit b of `third` belongs to
// block b.
template <int kBits>
ANYDEVICE_INLINE void pack_pairs_of_bits(Encoding e, uint8_t* to, const Group& group, int64_t start,
                                         const Words* third) {
  for (int first = 0; first < 8; first += 4) {
    Words low[8];
    group.read_words<8>(start + int64_t{8} * first, low);
#pragma GCC unroll 4
    for (int block = 0; block < 4; ++block) {
      write_codes<kBits>(to + e.codes_start(first + block), [&](int step) {
        return move_bits(low[step], 2, 2 * block, 0) | move_bits(third[step], 1, first + block, 2);
      });
    }
  }
}

// Q2_K has 16 bytes of factors, the codes and then its float16s.
template <int kBits>
ANYDEVICE_INLINE void pack_codes(PairsFirst /*layout*/, Encoding e, uint8_t* to,
                                 const Group& group) {
  Words factors[4];
  group.read_words<4>(0, factors);
  for (int i = 0; i < 4; ++i) write_line(to + e.factors_start(), i, factors[i]);
  const Words none[8] = {};
  pack_pairs_of_bits<kBits>(e, to, group, 16, none);
}

// Q3_K has 32 bytes of third bits, 64 of the others, 12 of factors and then its float16.
template <int kBits>
ANYDEVICE_INLINE void pack_codes(ThirdBitsFirst /*layout*/, Encoding e, uint8_t* to,
                                 const Group& group) {
  Words factors[4];
  group.read_words<4>(92, factors);
  for (int i = 0; i < 3; ++i) write_line(to + e.factors_start(), i, factors[i + 1]);
  Words third[8];
  group.read_words<8>(0, third);
  pack_pairs_of_bits<kBits>(e, to, group, 32, third);
}

// After its head, IQ4_XS has a word of factors, and then each block as Nibbles has it.
template <int kBits>
ANYDEVICE_INLINE void pack_codes(BlocksOfNibbles /*layout*/, Encoding e, uint8_t* to,
                                 const Group& group) {
  Words words[4];
  group.read_words<4>(4, words);
  write_line(to + e.factors_start(), 0, words[0]);
  for (int block = 0; block < 8; ++block) {
    group.read_words<4>(8 + 16 * block, words);
    write_codes<kBits>(to + e.codes_start(block),
                       [&](int step) { return move_bits(words[step % 4], 4, step / 4 * 4, 0); });
  }
}

template <QuantizedFormat kFormat, class Layout>
__attribute__((flatten)) void pack(uint8_t* panel, const uint8_t* from, int64_t rows,
                                   int64_t columns) {
  constexpr Encoding kEncoding = encoding_of(kFormat);
  constexpr int64_t kFileBytes = kEncoding.superblock_bytes() / kPanelRows;
  const int64_t row_bytes = kEncoding.panel_bytes(columns) / kPanelRows;
  for (int64_t first = 0; first < kPanelRows; first += kGroupRows) {
    Group group{};
    // The padding repeats the last row.
    for (int i = 0; i < kGroupRows; ++i)
      group.rows[i] = from + lesser(first + i, rows - 1) * row_bytes;
    for (; group.offset < row_bytes; group.offset += kFileBytes) {
      uint8_t* to = panel + group.offset * kPanelRows;
      // The next group's rows.
      for (int64_t byte = 0; byte < kFileBytes * kGroupRows; byte += kCacheLine) {
        __builtin_prefetch(group.rows[0] + (row_bytes + group.offset) * kGroupRows + byte);
      }
      constexpr int64_t kHead = (kFileBytes + Layout::kScaleAt) % kFileBytes;
      if (kEncoding.head_bytes == 1) group.copy_each<uint8_t>(to + first, kHead);
      if (kEncoding.head_bytes > 1) group.copy_each<uint16_t>(to + 2 * first, kHead);
      if (kEncoding.head_bytes == 4)
        group.copy_each<uint16_t>(to + 2 * (kPanelRows + first), kHead + 2);
      pack_codes<kEncoding.bits>(Layout{}, kEncoding, to + 4 * first, group);
    }
  }
}

}  // namespace

void pack_panel(QuantizedFormat format, uint8_t* panel, const uint8_t* from, int64_t rows,
                int64_t columns) {
  switch (format) {
#define ANYDEVICE_FORMAT(name, number, bits, codes, scales, Layout) \
  case QuantizedFormat::name:                                       \
    return pack<QuantizedFormat::name, Layout>(panel, from, rows, columns);
#include "ops/formats.def"
#undef ANYDEVICE_FORMAT
  }
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
