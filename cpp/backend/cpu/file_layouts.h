// Reads quantized rows as a GGUF file has them, with a row in each lane of a vector.
#pragma once

#include "backend/cpu/integer_products.h"
#include "ops/quantized.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

inline constexpr int kGroupRows = kLanesOf<Words>;

// One superblock of as many rows as a vector has lanes.
struct Group {
  // Each row's start, and how far along the rows the superblock is.
  const uint8_t* rows[kGroupRows];
  int64_t offset;

  // The rows from `first` on, of `count` that are `row_bytes` apart. The last one stands in for any
  // past it.
  ANYDEVICE_INLINE Group(const uint8_t* start, int64_t first, int64_t count, int64_t row_bytes)
      : offset(0) {
    for (int i = 0; i < kGroupRows; ++i) rows[i] = start + lesser(first + i, count - 1) * row_bytes;
  }

  // The kCount words that start at byte `at`. kCount is a multiple of 4.
  template <int kCount>
  ANYDEVICE_INLINE void read_words(int64_t at, Words* words) const {
#pragma GCC unroll 8
    for (int first = 0; first < kCount; first += 4, at += 16) {
      Words lines[4];
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) lines[i] = every_fourth(i, offset + at);
#pragma GCC unroll 2
      for (int half = 0; half < 2; ++half) {
        const Words even = half == 0 ? zip<0>(lines[0], lines[2]) : zip<1>(lines[0], lines[2]);
        const Words odd = half == 0 ? zip<0>(lines[1], lines[3]) : zip<1>(lines[1], lines[3]);
        words[first + 2 * half] = zip<0>(even, odd);
        words[first + 2 * half + 1] = zip<1>(even, odd);
      }
    }
  }

 private:
  // 16 bytes of each fourth row from `row` on.
  ANYDEVICE_INLINE Words every_fourth(int row, int64_t at) const {
#ifdef __AVX512F__
    __m512i all = _mm512_castsi128_si512(read<__m128i>(rows[row] + at));
    all = _mm512_inserti32x4(all, read<__m128i>(rows[row + 4] + at), 1);
    all = _mm512_inserti32x4(all, read<__m128i>(rows[row + 8] + at), 2);
    return Words(_mm512_inserti32x4(all, read<__m128i>(rows[row + 12] + at), 3));
#else
    return Words(read_pair(rows[row] + at, rows[(row + 4) % kGroupRows] + at));
#endif
  }
};

// The file layouts of formats.def. Each has the place of a superblock's head, which may
// count from its end. Its read_codes() first fills in the lines of factors as a panel has them.
// Then for each block it calls take(number, codes), where codes(step) gives a step's codes.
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
template <int kBits, class Take>
ANYDEVICE_INLINE void read_codes(Bytes /*layout*/, Encoding /*e*/, const Group& group,
                                 Words* /*factors*/, const Take& take) {
  Words words[8];
  group.read_words<8>(2, words);
  take(0, [&](int step) { return words[step] ^ 0x80808080; });
}

// After the head, a word with each value's fifth bit if there is one. Then the low four bits
// of values i and i + 16 share byte i.
template <int kBits, class Take>
ANYDEVICE_INLINE void read_codes(Nibbles /*layout*/, Encoding e, const Group& group,
                                 Words* /*factors*/, const Take& take) {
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
  take(0, [&](int step) {
    return move_bits(words[step % 4], 4, step / 4 * 4, 0) | move_bits(fifth, 1, step, 4);
  });
}

// Q4_K and Q5_K. After the float16s come 12 bytes of 6-bit factors, and for Q5_K 32 bytes whose bit
// b belongs to block b. Then each two blocks share 32 bytes.
template <int kBits, class Take>
ANYDEVICE_INLINE void read_codes(FactorsFirst /*layout*/, Encoding /*e*/, const Group& group,
                                 Words* factors, const Take& take) {
  Words head[4];
  group.read_words<4>(0, head);
  // The first four blocks' factors are the low bits of two words. Those words' high bits and a
  // third word make up the rest.
  const auto six_bits = [&](int which, int half) {
    if (half == 0) return move_bits(head[1 + which], 6, 0, 0);
    return move_bits(head[3], 4, 4 * which, 0) | move_bits(head[1 + which], 2, 6, 4);
  };
  Words rest{};
  for (int half = 0; half < 2; ++half) {
    factors[half] = six_bits(0, half) | move_bits(six_bits(1, half), 2, 0, 6);
    for (int i = 0; i < 4; ++i)
      rest |= (six_bits(1, half) >> (8 * i + 2) & 15) << (16 * half + 4 * i);
  }
  factors[2] = rest;

  Words high[8] = {};
  if (kBits == 5) group.read_words<8>(16, high);
  for (int block = 0; block < 8; block += 2) {
    Words low[8];
    group.read_words<8>((kBits == 5 ? 48 : 16) + 16 * block, low);
#pragma GCC unroll 2
    for (int odd = 0; odd < 2; ++odd) {
      take(block + odd, [&](int step) {
        return move_bits(low[step], 4, 4 * odd, 0) | move_bits(high[step], 1, block + odd, 4);
      });
    }
  }
}

// Q6_K has 128 bytes of low bits, 64 of high ones, the 16 factors and then its float16. Each four
// blocks share 64 bytes of the first and 32 of the second.
template <int kBits, class Take>
ANYDEVICE_INLINE void read_codes(FactorsLast /*layout*/, Encoding /*e*/, const Group& group,
                                 Words* factors, const Take& take) {
  group.read_words<4>(192, factors);
  for (int first = 0; first < 8; first += 4) {
    Words low[16];
    Words high[8];
    group.read_words<16>(int64_t{16} * first, low);
    group.read_words<8>(128 + 8 * first, high);
#pragma GCC unroll 4
    for (int block = 0; block < 4; ++block) {
      take(first + block, [&](int step) {
        return move_bits(low[block % 2 * 8 + step], 4, block / 2 * 4, 0) |
               move_bits(high[step], 2, 2 * block, 4);
      });
    }
  }
}

// In Q2_K and Q3_K, each four blocks share 32 bytes from `start` on. Bit b of `third` belongs to
// block b.
template <class Take>
ANYDEVICE_INLINE void read_pairs_of_bits(const Group& group, int64_t start, const Words* third,
                                         const Take& take) {
  for (int first = 0; first < 8; first += 4) {
    Words low[8];
    group.read_words<8>(start + int64_t{8} * first, low);
#pragma GCC unroll 4
    for (int block = 0; block < 4; ++block) {
      take(first + block, [&](int step) {
        return move_bits(low[step], 2, 2 * block, 0) | move_bits(third[step], 1, first + block, 2);
      });
    }
  }
}

// Q2_K has 16 bytes of factors, the codes and then its float16s.
template <int kBits, class Take>
ANYDEVICE_INLINE void read_codes(PairsFirst /*layout*/, Encoding /*e*/, const Group& group,
                                 Words* factors, const Take& take) {
  group.read_words<4>(0, factors);
  const Words none[8] = {};
  read_pairs_of_bits(group, 16, none, take);
}

// Q3_K has 32 bytes of third bits, 64 of the others, 12 of factors and then its float16.
template <int kBits, class Take>
ANYDEVICE_INLINE void read_codes(ThirdBitsFirst /*layout*/, Encoding /*e*/, const Group& group,
                                 Words* factors, const Take& take) {
  group.read_words<4>(92, factors);
  for (int i = 0; i < 3; ++i) factors[i] = factors[i + 1];
  Words third[8];
  group.read_words<8>(0, third);
  read_pairs_of_bits(group, 32, third, take);
}

// After its head, IQ4_XS has a word of factors, and then each block as Nibbles has it.
template <int kBits, class Take>
ANYDEVICE_INLINE void read_codes(BlocksOfNibbles /*layout*/, Encoding /*e*/, const Group& group,
                                 Words* factors, const Take& take) {
  Words words[4];
  group.read_words<4>(4, words);
  factors[0] = words[0];
  for (int block = 0; block < 8; ++block) {
    group.read_words<4>(8 + 16 * block, words);
    take(block, [&](int step) { return move_bits(words[step % 4], 4, step / 4 * 4, 0); });
  }
}

template <QuantizedFormat kFormat>
struct LayoutOf;
// NOLINTBEGIN(bugprone-macro-parentheses): Layout is a type
#define ANYDEVICE_FORMAT(name, number, bits, codes, scales, Layout) \
  template <>                                                       \
  struct LayoutOf<QuantizedFormat::name> : Layout {};
// NOLINTEND(bugprone-macro-parentheses)
#include "ops/formats.def"
#undef ANYDEVICE_FORMAT

// What the blocks of a superblock share: the two 16-bit fields of its head, or its one byte, and
// its lines of factors.
struct Head {
  Words first;
  Words second;
  Words factors[4];
};

// Calls take(head, number, codes) for each block of the group's superblock, and moves to the next.
template <QuantizedFormat kFormat, class Take>
ANYDEVICE_INLINE void read_superblock(Group& group, const Take& take) {
  constexpr Encoding kEncoding = encoding_of(kFormat);
  constexpr int64_t kBytes = kEncoding.superblock_bytes() / kPanelRows;
  constexpr int kScaleAt = LayoutOf<kFormat>::kScaleAt;
  Words words[4];
  group.read_words<4>(kScaleAt < 0 ? kBytes - 16 : 0, words);
  const Words both = kScaleAt < 0 ? words[3] >> (32 + 8 * kScaleAt) % 32 : words[0];
  Head head{both & (kEncoding.head_bytes == 1 ? 0xff : 0xffff), both >> 16, {}};
  read_codes<kEncoding.bits>(LayoutOf<kFormat>{}, kEncoding, group, head.factors,
                             [&](int number, const auto& codes) { take(head, number, codes); });
  group.offset += kBytes;
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
