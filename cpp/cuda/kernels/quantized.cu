// The ops on quantized weights, which are decoded in registers. x is not rounded.

#include "cuda/kernels/product.cuh"

namespace anydevice::cuda {

struct WidenFloat16 {
  ANYDEVICE_INLINE float operator()(uint16_t bits) const { return half_bits_to_float(bits); }
};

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
    block_of(p.weights, p.rows[i / steps], step / kBlockSteps)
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

// For at most kFewRows rows of x. A block takes a panel, a lane one row of that, and each warp some
// of the row's blocks.
ANYDEVICE_KERNEL(quantized_dots, kThreads, QuantizedParams) {
  constexpr int kWarps = kThreads / kWarp;
  static_assert(kPanelRows == kWarp && kFewRows <= kWarps);
  __shared__ float partials[kWarps][kFewRows][kWarp];
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  for (int64_t panel = blockIdx.x; panel < ceil_div(p.n, kPanelRows); panel += gridDim.x) {
    const int64_t column = panel * kPanelRows + lane;
    float sums[kFewRows] = {};
    for (int64_t block = warp; block < p.k / kBlockValues; block += kWarps) {
      const auto own = block_of(p.weights, column, block);
      float weights[kBlockSteps][4];
#pragma unroll
      for (int step = 0; step < kBlockSteps; ++step) own.decode(step, weights[step]);
#pragma unroll
      for (int row = 0; row < kFewRows; ++row) {
        if (row >= p.m) break;
        const float* x = static_cast<const float*>(p.a) + row * p.k + block * kBlockValues;
        float sum = 0;
#pragma unroll
        for (int i = 0; i < kBlockValues; ++i) sum += weights[i / 4][i % 4] * x[i];
        sums[row] += sum;
      }
    }
#pragma unroll
    for (int row = 0; row < kFewRows; ++row) partials[warp][row][lane] = sums[row];
    __syncthreads();
    if (warp < p.m && column < p.n) {
      float sum = 0;
      for (const auto& part : partials) sum += part[warp][lane];
      write_result<float>(p, 0, warp, column, sum);
    }
    __syncthreads();
  }
}

}  // namespace anydevice::cuda
