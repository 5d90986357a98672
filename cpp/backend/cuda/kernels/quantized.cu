// The ops on quantized weights, which are decoded in registers. x is not rounded.

#include "backend/cuda/kernels/quantized.cuh"

namespace anydevice::cuda {

ANYDEVICE_INLINE RowBlock<WidenFloat16> block_of(const QuantizedWeights& w, int64_t row,
                                                 int64_t block) {
  return {w.encoding, w.data + row / kPanelRows * w.panel_bytes, static_cast<int>(row % kPanelRows),
          block};
}

// A thread takes four values.
ANYDEVICE_KERNEL(dequantize, kThreads, DequantizeParams) {
  const int64_t steps = p.columns / 4;
  for_each_index(p.count * steps, [&](int64_t i) {
    const int64_t step = i % steps;
    Pack<float, 4> values;
    block_of(p.weights, position_within(p.rows[i / steps], p.all_rows), step / kBlockSteps)
        .decode(static_cast<int>(step % kBlockSteps), values.of);
    store_pack(p.out + 4 * i, 1, 4, false, values);
  });
}

// As Slab, for the tile of weights that starts at `first_row`. A thread has one step of one row.
class QuantizedSlab {
 public:
  ANYDEVICE_INLINE QuantizedSlab(const QuantizedWeights& weights, int64_t first_row, int64_t rows)
      : weights_(weights), row_(lesser(first_row + threadIdx.x % kTile, rows - 1)) {}

  ANYDEVICE_INLINE void fetch(int64_t first_column, int64_t columns) {
    if (first_column >= columns) return;
    const int64_t step = first_column / 4 + threadIdx.x / kTile;
    block_of(weights_, row_, step / kBlockSteps)
        .decode(static_cast<int>(step % kBlockSteps), values_);
  }

  ANYDEVICE_INLINE void publish(Slab<float>::Shared& shared) const {
#pragma unroll
    for (int i = 0; i < 4; ++i)
      shared[threadIdx.x / kTile * 4 + i][threadIdx.x % kTile] = values_[i];
  }

 private:
  const QuantizedWeights& weights_;
  int64_t row_;
  float values_[4] = {};
};

ANYDEVICE_KERNEL(quantized_tiled, kThreads, QuantizedParams) {
  tiled<float>(
      p, [&](int64_t /*start*/, int64_t column) { return QuantizedSlab(p.weights, column, p.n); });
}

// For few rows of x, which is aligned. A block takes kFewRows of those and one part of a panel. A
// lane takes one row of the panel, and each warp some of the row's blocks.
template <QuantizedFormat kFormat>
ANYDEVICE_INLINE void quantized_dots(const QuantizedParams& p) {
  constexpr int kWarps = kRowThreads / kWarp;
  constexpr int kAtOnce = blocks_at_once(kFormat);
  static_assert(kPanelRows == kWarp && kFewRows <= kWarps);
  __shared__ float partials[kWarps][kFewRows][kWarp];
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  const int64_t groups = ceil_div(p.m, kFewRows);
  const int64_t items = ceil_div(p.n, kPanelRows) * p.parts * groups;
  for (int64_t item = blockIdx.x; item < items; item += gridDim.x) {
    const int64_t row = item % groups * kFewRows;
    const int64_t part = item / groups % p.parts;
    const int64_t panel = item / groups / p.parts;
    const int rows = static_cast<int>(lesser<int64_t>(kFewRows, p.m - row));
    const float* x = static_cast<const float*>(p.a) + row * p.k;
    const int64_t end = lesser(p.k, (part + 1) * p.part_length) / kBlockValues;
    float sums[kFewRows] = {};
#pragma unroll 1
    for (int64_t first = part * p.part_length / kBlockValues + warp; first < end;
         first += kWarps * kAtOnce) {
      HeldBlock<kFormat> held[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        held[i].load(p.weights.data + panel * p.weights.panel_bytes, lane,
                     lesser(first + i * kWarps, end - 1));
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int64_t block = first + i * kWarps;
        if (block < end) held[i].multiply(x + block * kBlockValues, p.k, rows, sums);
      }
    }
#pragma unroll
    for (int i = 0; i < kFewRows; ++i) partials[warp][i][lane] = sums[i];
    __syncthreads();
    const int64_t column = panel * kPanelRows + lane;
    if (warp < rows && column < p.n) {
      float sum = 0;
      for (const auto& own : partials) sum += own[warp][lane];
      if (p.parts > 1) partial_sums(p, part)[(row + warp) * p.n + column] = sum;
      if (p.parts == 1) write_result<float>(p, 0, row + warp, column, sum);
    }
    __syncthreads();
  }
}

#define ANYDEVICE_FORMAT(format, ...)                                       \
  ANYDEVICE_KERNEL(quantized_dots_##format, kRowThreads, QuantizedParams) { \
    quantized_dots<QuantizedFormat::format>(p);                             \
  }
#include "ops/formats.def"

}  // namespace anydevice::cuda
