// Products of many rows, rounded to 8 bits, with quantized weights, on tensor cores. A block takes
// kQuantizedRows rows of x and kTensorTile of the weights, of which each warp has a quarter. While
// two blocks of every row are multiplied, the next two are on their way.

#include "backend/cuda/kernels/quantized.cuh"
#include "backend/cuda/kernels/tile.cuh"

namespace anydevice::cuda {

inline constexpr int kStageBlocks = kTensorThreads / kQuantizedRows;
inline constexpr int kWarpColumns = 2 * kFragment;
static_assert(kTensorThreads == kTensorTile &&
              kTensorThreads / kWarp * kWarpColumns == kTensorTile);

// Two bytes count as a half, so a block is a fragment.
struct Stage {
  Tile<kQuantizedRows, kStageBlocks * kFragment> x;
  Tile<kTensorTile, kStageBlocks * kFragment> weights;
  // As in RoundedRows.
  float x_factors[kStageBlocks][kQuantizedRows][4];
  // For each part, its scale and its offset.
  float weight_factors[kStageBlocks][2][kTensorTile][2];
};

union Shared {
  Stage stages[2];
  // The padding puts the rows that a warp writes in different banks.
  float results[kQuantizedRows][kTensorTile + 8];
  uint32_t counts[2];
};

// Some rows of x, by their places in the order of the work, and some of the weights.
struct Share {
  int64_t place;
  int rows;
  int64_t column;
  // The weights' row for the output's column 0.
  int64_t weights_row;
  int64_t part;
};

template <class Held>
ANYDEVICE_INLINE void publish(Stage& stage, int block, const Held& held) {
  const unsigned row = threadIdx.x;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    Pack<uint32_t, 4> words;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      // Each byte becomes its level less the zero, with a sign. No byte carries into the next.
      const uint32_t levels = held.levels(4 * half + i);
      words.of[i] =
          Held::kZero == 0 ? levels : (levels + (128 - Held::kZero) * 0x01010101U) ^ 0x80808080;
    }
    store_pack(reinterpret_cast<uint32_t*>(stage.weights.at(row, block * kFragment + half * 8)), 1,
               4, true, words);
    if (half >= Held::kParts) continue;
    store_pack(stage.weight_factors[block][half][row], 1, 2, true,
               Pack<float, 2>{{held.scale(half), Held::kHasOffset ? held.offset(half) : 0}});
  }
}

using WarpSums = Sums[kQuantizedRows / kFragment][kWarpColumns / kFragment];

template <QuantizedFormat kFormat>
ANYDEVICE_INLINE void add_part(WarpSums& sums, Stage& stage, int block, int part, int rows) {
  using Held = HeldBlock<kFormat>;
  const int own_column = threadIdx.x / kWarp * kWarpColumns;
#pragma unroll
  for (int j = 0; j < kWarpColumns / kFragment; ++j) {
    const int column = own_column + j * kFragment;
    Fragment right = stage.weights.fragment<Side::Right>(column, block * kFragment);
    Pack<float, 4> factors[2];
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      factors[side] = load_pack<4>(
          stage.weight_factors[block][part][column + Sums::column(4 * side)], 1, 4, true);
      // The other half of the block is left out.
      if (Held::kParts == 2 && part == 0) right.of[2 * side + 1] = 0;
      if (Held::kParts == 2 && part == 1) right.of[2 * side] = 0;
    }
#pragma unroll
    for (int i = 0; i < kQuantizedRows / kFragment; ++i) {
      const int row = i * kFragment;
      if (row >= rows) break;
      const Fragment left = stage.x.fragment<Side::Left>(row, block * kFragment);
      int dots[2][4];
      multiply_bytes(dots[0], kMagicBits, left.of, right.of[0], right.of[1]);
      multiply_bytes(dots[1], kMagicBits, left.of, right.of[2], right.of[3]);
#pragma unroll
      for (int e = 0; e < Sums::kEach; ++e) {
        const float* of_x = stage.x_factors[block][row + Sums::row(e)];
        const float scale = factors[e / 4].of[e % 2 * 2];
        const float dot = __uint_as_float(dots[e / 4][e % 4]);
        // A scale has at most 19 bits, so its product with kMagic is exact unless it is a huge
        // power.
        constexpr bool kIsPower = encoding_of(kFormat).scales == Scales::Power;
        sums[i][j][e] +=
            (kIsPower ? (dot - kMagic) * scale : fmaf(dot, scale, -kMagic * scale)) * of_x[0];
        if constexpr (Held::kHasOffset)
          sums[i][j][e] += factors[e / 4].of[e % 2 * 2 + 1] * of_x[Held::kParts + part];
      }
    }
  }
}

ANYDEVICE_INLINE void write_results(const QuantizedTilesParams& p, const Share& share,
                                    Shared& shared) {
  constexpr int kPacks = kTensorTile / 4;
  const int own = threadIdx.x % kPacks * 4;
  const int64_t column = share.column + own;
  const int64_t count = p.n - column;
  const bool packed = p.packed && count >= 4;
#pragma unroll 1
  for (int row = threadIdx.x / kPacks; row < share.rows; row += kTensorThreads / kPacks) {
    const int64_t at = p.pair_at(share.place + row) * p.n + column;
    auto values = load_pack<4>(&shared.results[row][own], 1, 4, true);
    if (p.parts > 1) {
      store_pack(static_cast<float*>(p.out) + share.part * p.pairs * p.n + at, 1, count, packed,
                 values);
      continue;
    }
    if (p.bias != nullptr) {
      const auto bias = with_x_type(p.dtype, [&](auto type) {
        return widen(
            load_pack<4>(static_cast<const decltype(type)*>(p.bias) + share.weights_row + column, 1,
                         count, false));
      });
      values = pairwise(values, bias, [](float sum, float added) { return sum + added; });
    }
#pragma unroll 1
    for (int turn = 0; turn < 4 && p.activation != Activation::Identity; ++turn)
      values = {{values.of[1], values.of[2], values.of[3], activate(p.activation, values.of[0])}};
    with_x_type(p.dtype, [&](auto type) {
      store_pack(static_cast<decltype(type)*>(p.out) + at, 1, count, packed,
                 narrow<decltype(type)>(values));
    });
  }
}

template <QuantizedFormat kFormat>
ANYDEVICE_INLINE void multiply_tile(const QuantizedTilesParams& p, const Share& share,
                                    Shared& shared) {
  using Held = HeldBlock<kFormat>;
  constexpr Encoding kEncoding = encoding_of(kFormat);
  const int line = threadIdx.x % kQuantizedRows;
  const int own_block = threadIdx.x / kQuantizedRows;
  const int64_t first = share.part * p.part_length / kBlockValues;
  const auto count =
      static_cast<int>(lesser(p.part_length, p.k - first * kBlockValues) / kBlockValues);
  const int64_t x_block =
      p.pair_at(share.place + lesser(line, share.rows - 1)) / p.sharing * (p.k / kBlockValues) +
      first;
  const int64_t weights_row = share.weights_row + lesser(share.column + threadIdx.x, p.n - 1);
  const uint8_t* panel = Held::panel_of(p.weights, p.panel_bytes, weights_row) +
                         kEncoding.panel_bytes(first * kBlockValues);
  const unsigned in_panel = weights_row % uint64_t{kPanelRows};

  WarpSums sums = {};
  Held held[kStageBlocks];
#pragma unroll 1
  for (int done = -kStageBlocks; done < count; done += kStageBlocks) {
    Stage& ready = shared.stages[done / kStageBlocks & 1];
    Stage& next = shared.stages[~(done / kStageBlocks) & 1];
#pragma unroll
    for (int i = 0; i < kStageBlocks; ++i) {
      if (done >= 0) publish(ready, i, held[i]);
    }
    wait_for_copies<0>();
    __syncthreads();
    if (done + kStageBlocks < count) {
      // Past the end, the last block is fetched again and is not used.
      const unsigned block = lesser(done + kStageBlocks + own_block, count - 1);
      const uint32_t* codes = p.x.codes + (x_block + block) * kBlockSteps;
      start_copy(next.x.at(line, own_block * kFragment), codes, 16);
      start_copy(next.x.at(line, own_block * kFragment + 8), codes + 4, 16);
      start_copy(next.x_factors[own_block][line], p.x.factors + (x_block + block) * 4, 16);
      commit_copies();
#pragma unroll
      for (int i = 0; i < kStageBlocks; ++i) {
        const unsigned pair = (done + kStageBlocks) / kStageBlocks;
        const unsigned superblock =
            kEncoding.blocks > 1 ? pair / 4 : lesser<unsigned>(2 * pair + i, count - 1);
        held[i].load(panel + uint64_t{superblock} * kEncoding.superblock_bytes(), in_panel,
                     kEncoding.blocks > 1 ? pair % 4 * 2 + i : 0);
      }
    }
    const int parts = done < 0 ? 0 : lesser(int{kStageBlocks}, count - done) * Held::kParts;
#pragma unroll 1
    for (int i = 0; i < parts; ++i)
      add_part<kFormat>(sums, ready, i / Held::kParts, i % Held::kParts, share.rows);
  }

  // The results go through shared memory, so that each thread can store whole packs.
  __syncthreads();
#pragma unroll
  for (int i = 0; i < int{sizeof sums / sizeof(float)}; i += 2) {
    const int fragment = i / Sums::kEach;
    Sums& own = sums[fragment / 2][fragment % 2];
    const int e = i % Sums::kEach;
    float* row = shared.results[fragment / 2 * kFragment + Sums::row(e)];
    store_pack(
        row + threadIdx.x / kWarp * kWarpColumns + fragment % 2 * kFragment + Sums::column(e), 1, 2,
        true, Pack<float, 2>{{own[e], own[e + 1]}});
  }
  __syncthreads();
  write_results(p, share, shared);
}

// Leaves in `counts` how many pairs have a lower index than this, and how many have it.
ANYDEVICE_INLINE void count_pairs(const QuantizedTilesParams& p, int64_t index,
                                  uint32_t (&counts)[2]) {
  __syncthreads();
  if (threadIdx.x < 2) counts[threadIdx.x] = 0;
  __syncthreads();
  uint32_t own[2] = {};
#pragma unroll 1
  for (int64_t pair = threadIdx.x; pair < p.pairs; pair += kTensorThreads) {
    own[0] += p.chosen[pair] < index ? 1 : 0;
    own[1] += p.chosen[pair] == index ? 1 : 0;
  }
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    own[i] = across_lanes(own[i], kWarp, [](uint32_t a, uint32_t b) { return a + b; });
    if (threadIdx.x % kWarp == 0) atomicAdd(&counts[i], own[i]);
  }
  __syncthreads();
}

// A group is a tile of the rows of x, or else all those with one index of an expert. Negative
// indices count from the end, so each expert has two groups.
template <QuantizedFormat kFormat>
ANYDEVICE_INLINE void quantized_tiles(const QuantizedTilesParams& p) {
  __shared__ Shared shared;
  const int64_t across = ceil_div(p.n, kTensorTile);
#pragma unroll 1
  for (int64_t item = blockIdx.x; item < p.groups * across * p.parts; item += gridDim.x) {
    const int64_t group = item % p.groups;
    Share share{group * kQuantizedRows, 0, item / p.groups % across * kTensorTile, 0,
                item / p.groups / across};
    auto left = static_cast<int>(lesser<int64_t>(kQuantizedRows, p.pairs - share.place));
    if (p.chosen != nullptr) {
      count_pairs(p, group - p.experts, shared.counts);
      share.place = shared.counts[0];
      left = static_cast<int>(shared.counts[1]);
      share.weights_row = group % p.experts * p.n;
    }
#pragma unroll 1
    for (; left > 0; left -= kQuantizedRows, share.place += kQuantizedRows) {
      share.rows = lesser(left, int{kQuantizedRows});
      multiply_tile<kFormat>(p, share, shared);
    }
  }
}

// The formats with the most to hold leave no registers for a third block.
constexpr int resident_blocks(QuantizedFormat format) {
  return encoding_of(format).has_offset && encoding_of(format).bits > 4 ? 2 : 3;
}

#define ANYDEVICE_FORMAT(format, ...)                                                         \
  ANYDEVICE_RESIDENT_KERNEL(quantized_tiles_##format, kTensorThreads,                         \
                            resident_blocks(QuantizedFormat::format), QuantizedTilesParams) { \
    quantized_tiles<QuantizedFormat::format>(p);                                              \
  }
#include "ops/formats.def"

}  // namespace anydevice::cuda
