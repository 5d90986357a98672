// Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (2011). CUDA kernels
// include this too, and random.wgsl has the same steps.
#pragma once

#include "ops/scalar.h"

namespace anydevice {

struct RandomWords {
  static constexpr int kCount = 4;
  uint32_t of[kCount];
};

// The counter is the number of the block of words, and then the number of the draw.
ANYDEVICE_INLINE RandomWords philox(uint64_t seed, uint64_t draw, uint64_t block) {
  RandomWords words{{static_cast<uint32_t>(block), static_cast<uint32_t>(block >> 32),
                     static_cast<uint32_t>(draw), static_cast<uint32_t>(draw >> 32)}};
  auto low_key = static_cast<uint32_t>(seed);
  auto high_key = static_cast<uint32_t>(seed >> 32);
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * words.of[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * words.of[2];
    words = {{static_cast<uint32_t>(second >> 32) ^ words.of[1] ^ low_key,
              static_cast<uint32_t>(second),
              static_cast<uint32_t>(first >> 32) ^ words.of[3] ^ high_key,
              static_cast<uint32_t>(first)}};
    low_key += 0x9E3779B9;
    high_key += 0xBB67AE85;
  }
  return words;
}

// One call of the family Random, on a device that has addresses.
struct RandomParams {
  int32_t* out;
  const int64_t* draw;
  int64_t count;
  uint64_t seed;
  int bits;

  ANYDEVICE_INLINE int64_t blocks() const { return ceil_div(count, RandomWords::kCount); }

  ANYDEVICE_INLINE void write_block(int64_t block) const {
    const RandomWords words = philox(seed, *draw, block);
    for (int word = 0; word < RandomWords::kCount; ++word) {
      const int64_t at = block * RandomWords::kCount + word;
      if (at < count) out[at] = static_cast<int32_t>(words.of[word] >> (32 - bits));
    }
  }
};

}  // namespace anydevice
