// Products of a few rows with quantized weights, by 8-bit dot products. A block takes one row of x
// and 32 of the weights, of which each lane has one. A warp takes kChunk columns at a time, and
// rounds those of x for itself while its weights are on their way.

#include "backend/cuda/kernels/quantized.cuh"
#include "ops/norm.h"

namespace anydevice::cuda {

inline constexpr int kMostWarps = kRowThreads / kWarp;
inline constexpr int kChunkBlocks = kChunk / kBlockValues;

// One block of x.
struct alignas(16) SharedBlock {
  uint32_t codes[kBlockSteps];
  float scale;
  // For each part: with an offset, the bits of the sum of its values. Otherwise, what its sum of
  // products starts from.
  int totals[2];
};

// A block's share of the work.
struct Item {
  int64_t part;
  LinearsSizes::Tile tile;
  int64_t out_row;
  // The weights' row for the output's column 0.
  int64_t weights_row;

  // Neighbouring blocks have the same weights, which they then find in the cache.
  ANYDEVICE_INLINE Item(const QuantizedDotsParams& p, int64_t number)
      : part(number / p.m % p.parts),
        tile(p.tile(number / p.m / p.parts, kPanelRows)),
        out_row(p.experts.pair_at(number % p.m)),
        weights_row(p.experts.chosen != nullptr ? p.experts.first_row_of(out_row) : 0) {}
};

template <class Held>
ANYDEVICE_INLINE void publish(SharedBlock (&blocks)[kChunkBlocks], const RoundedValues& own) {
  const unsigned lane = threadIdx.x % kWarp;
  SharedBlock& to = blocks[lane / 4];
  store_pack(to.codes + lane % 4 * 2, 1, 2, true, own.codes);
  const int total = own.own_total + (Held::kParts == 1 ? own.other_total : 0);
  if (lane % 4 == 0) to.scale = own.scale;
  if (lane % 2 == 0)
    to.totals[lane % 4 / 2] =
        Held::kHasOffset ? __float_as_uint(own.scaled(total)) : kMagicBits - Held::kZero * total;
}

template <class Held>
ANYDEVICE_INLINE float add_block(float sum, const Held& weights, const SharedBlock& block) {
  constexpr int kSteps = kBlockSteps / Held::kParts;
  const auto codes = load_pack<kBlockSteps>(block.codes, 1, kBlockSteps, true);
#pragma unroll
  for (int part = 0; part < Held::kParts; ++part) {
    int dot = Held::kHasOffset ? kMagicBits : block.totals[part];
#pragma unroll
    for (int step = part * kSteps; step < (part + 1) * kSteps; ++step)
      dot = add_byte_products(dot, weights.levels(step), codes.of[step]);
    sum += (__uint_as_float(dot) - kMagic) * (weights.scale(part) * block.scale);
    if constexpr (Held::kHasOffset)
      sum += weights.offset(part) * __uint_as_float(block.totals[part]);
  }
  return sum;
}

struct Totals {
  float sum;
  // Of x, for a norm.
  float squares;
};

// This thread's terms, where a norm's x is first multiplied by `shrink`.
template <QuantizedFormat kFormat>
ANYDEVICE_INLINE Totals multiply(const QuantizedDotsParams& p, const Item& item, float shrink) {
  using Held = HeldBlock<kFormat>;
  constexpr Encoding kEncoding = encoding_of(kFormat);
  // Registers hold this many blocks beside x.
  constexpr int kAhead = kEncoding.blocks > 1 ? kChunkBlocks : (kEncoding.bits == 8 ? 2 : 6);
  __shared__ SharedBlock rounded[kMostWarps][kChunkBlocks];
  const unsigned lane = threadIdx.x % kWarp;
  const unsigned warp = threadIdx.x / kWarp;
  const int64_t row =
      item.weights_row + lesser(item.tile.number * kPanelRows + lane, p.n[item.tile.product] - 1);
  const uint8_t* panel = Held::panel_of(p.weights[item.tile.product], p.panel_bytes, row);
  const int64_t x_start = item.out_row / p.experts.sharing * p.k + lane * kLaneValues;
  const float* factors = p.factors + item.out_row * p.factors_stride + lane * kLaneValues;
  const int64_t end = lesser(p.k, (item.part + 1) * p.part_length);
  Totals totals{};
#pragma unroll 1
  for (int64_t first = item.part * p.part_length + warp * kChunk; first < end;
       first += blockDim.x * kLaneValues) {
    // Past the end x is zero, and the last block stands in.
    const int length =
        kEncoding.blocks > 1 ? kChunk : static_cast<int>(lesser<int64_t>(kChunk, end - first));
    const uint8_t* chunk =
        panel + static_cast<uint64_t>(first) / kChunk * kEncoding.panel_bytes(kChunk);
    Held held[kChunkBlocks];
    const auto load = [&](int i) {
      const int superblock = lesser(i, length / kBlockValues - 1) / kEncoding.blocks;
      held[i].load(chunk + superblock * kEncoding.superblock_bytes(), row % uint64_t{kPanelRows},
                   i % kEncoding.blocks);
    };
#pragma unroll
    for (int i = 0; i < kAhead; ++i) load(i);
    LaneValues x = {};
    if (static_cast<int>(lane) * kLaneValues < length) {
      x = load_values(p.x, x_start + first, p.dtype);
      if (p.normalises) {
        x = each(x, [=](float value) { return value * shrink; });
#pragma unroll
        for (const float value : x.of) totals.squares += value * value;
      }
      if (p.factors != nullptr)
        x = pairwise(x, load_pack<kLaneValues>(factors + first, 1, kLaneValues, true),
                     [](float a, float b) { return a * b; });
    }
    publish<Held>(rounded[warp], RoundedValues(x));
    __syncwarp();
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kChunkBlocks; ++i) {
      sum = add_block(sum, held[i], rounded[warp][i]);
      if (i + kAhead >= kChunkBlocks) continue;
      // The barrier keeps the assembler from loading sooner, for which it would spill.
      __syncwarp();
      load(i + kAhead);
    }
    totals.sum += sum;
    __syncwarp();
  }
  return totals;
}

// Gives each thread its column's sum, and all the squares. The whole block must call this.
ANYDEVICE_INLINE Totals across_warps(Totals own) {
  __shared__ Totals all[kRowThreads];
  all[threadIdx.x] = own;
  __syncthreads();
  Totals totals{};
#pragma unroll 4
  for (unsigned other = threadIdx.x % kWarp; other < blockDim.x; other += kWarp)
    totals = {totals.sum + all[other].sum, totals.squares + all[other].squares};
  __syncthreads();
  return {totals.sum, across_lanes(totals.squares, kWarp, [](float a, float b) { return a + b; })};
}

ANYDEVICE_INLINE void write_sum(const QuantizedDotsParams& p, const Item& item, float sum) {
  const int64_t n = p.n[item.tile.product];
  const int64_t column = item.tile.number * kPanelRows + threadIdx.x;
  const int64_t at = item.tile.start + item.out_row * n + column;
  if (column >= n) return;
  if (p.parts > 1) {
    static_cast<float*>(p.out)[item.part * p.m * n + at] = sum;
    return;
  }
  if (p.bias != nullptr) {
    sum += with_x_type(p.dtype, [&](auto type) {
      return widen(static_cast<const decltype(type)*>(p.bias)[item.weights_row + column]);
    });
  }
  if (item.tile.product == 0) sum = activate(p.activation, sum);
  if (p.addend != nullptr) sum += p.addend[at];
  with_x_type(p.dtype, [&](auto type) {
    static_cast<decltype(type)*>(p.out)[at] = narrow<decltype(type)>(sum);
  });
}

// The rounding of x does not depend on a row's scale, so a norm divides only the finished sums.
template <QuantizedFormat kFormat>
ANYDEVICE_INLINE void quantized_dots(const QuantizedDotsParams& p) {
#pragma unroll 1
  for (int64_t number = blockIdx.x; number < p.items; number += gridDim.x) {
    const Item item(p, number);
    float sum = 0;
    // A row whose squares overflow is multiplied once more; see ops/norm.h.
#pragma unroll 1
    for (float shrink = 1;; shrink = kNormShrink<float>) {
      const Totals totals = across_warps(multiply<kFormat>(p, item, shrink));
      sum = totals.sum;
      if (p.normalises)
        sum /= sqrtf(totals.squares / static_cast<float>(p.k) + p.eps * shrink * shrink);
      if (totals.squares < infinity<float>() || shrink != 1) break;
    }
    if (threadIdx.x < kWarp) write_sum(p, item, sum);
  }
}

#define ANYDEVICE_FORMAT(format, ...)                                           \
  ANYDEVICE_KERNEL(quantized_dots_##format, kRowThreads, QuantizedDotsParams) { \
    quantized_dots<QuantizedFormat::format>(p);                                 \
  }
#include "ops/formats.def"

}  // namespace anydevice::cuda
