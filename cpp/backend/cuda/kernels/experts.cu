// Products with chosen experts. A block takes kFewRows places, and a warp's width of columns. A
// lane takes one column, and each warp some of its blocks. Places with one expert read its weights
// once.

#include "backend/cuda/kernels/quantized.cuh"

namespace anydevice::cuda {

// Calls use(step, its four weights) for each step of one block of one row.
struct QuantizedRows {
  template <class Use>
  ANYDEVICE_INLINE static void read(const ExpertsParams& p, int64_t row, int64_t block, Use use) {
    const QuantizedWeights& w = p.weights;
    const RowBlock<WidenFloat16> own(w.encoding, w.data + row / kPanelRows * w.panel_bytes,
                                     static_cast<int>(row % kPanelRows), block);
#pragma unroll 1
    for (int step = 0; step < kBlockSteps; ++step) {
      Pack<float, 4> weights;
      own.decode(step, weights.of);
      use(step, weights);
    }
  }
};

template <class T>
struct DenseRows {
  template <class Use>
  ANYDEVICE_INLINE static void read(const ExpertsParams& p, int64_t row, int64_t block, Use use) {
    const T* own = reinterpret_cast<const T*>(p.weights.data) + row * p.k;
#pragma unroll 1
    for (int step = 0; step < kBlockSteps; ++step) {
      Pack<float, 4> weights;
#pragma unroll
      for (int i = 0; i < 4; ++i)
        weights.of[i] = widen(own[lesser(block * kBlockValues + 4 * step + i, p.k - 1)]);
      use(step, weights);
    }
  }
};

template <class Rows>
ANYDEVICE_INLINE void experts(const ExpertsParams& p) {
  constexpr int kWarps = kRowThreads / kWarp;
  __shared__ float partials[kWarps][kFewRows][kWarp];
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  const int64_t across = ceil_div(p.n, kWarp);
  for (int64_t item = blockIdx.x; item < ceil_div(p.pairs, kFewRows) * across; item += gridDim.x) {
    const int64_t place = item / across * kFewRows;
    const int64_t column = item % across * kWarp + lane;
    const int count = static_cast<int>(lesser<int64_t>(kFewRows, p.pairs - place));
    const float* x[kFewRows];
#pragma unroll
    for (int i = 0; i < kFewRows; ++i)
      x[i] = p.x + p.pair_at(place + lesser(i, count - 1)) / p.sharing * p.k;
    float sums[kFewRows] = {};
    for (int first = 0, end = 0; first < count && column < p.n; first = end) {
      const int64_t expert = p.first_row_of(p.pair_at(place + first));
      while (end < count && p.first_row_of(p.pair_at(place + end)) == expert) ++end;
      for (int64_t block = warp; block * kBlockValues < p.k; block += kWarps) {
        Rows::read(p, expert + column, block, [&](int step, const Pack<float, 4>& weights) {
#pragma unroll
          for (int i = 0; i < 4 * kFewRows; ++i) {
            const int64_t at = block * kBlockValues + 4 * step + i % 4;
            if (i / 4 >= first && i / 4 < end && at < p.k)
              sums[i / 4] += weights.of[i % 4] * x[i / 4][at];
          }
        });
      }
    }
#pragma unroll
    for (int i = 0; i < kFewRows; ++i) partials[warp][i][lane] = sums[i];
    __syncthreads();
    if (warp < count && column < p.n) {
      const int64_t pair = p.pair_at(place + warp);
      float sum = 0;
      for (const auto& own : partials) sum += own[warp][lane];
      if (p.bias != nullptr) sum += p.bias[p.first_row_of(pair) + column];
      p.out[pair * p.n + column] = activate(p.activation, sum);
    }
    __syncthreads();
  }
}

// The quantized weights are bytes.
ANYDEVICE_KERNEL(experts_int, kRowThreads, ExpertsParams) { experts<QuantizedRows>(p); }
ANYDEVICE_KERNEL(experts_f16, kRowThreads, ExpertsParams) { experts<DenseRows<Float16>>(p); }
ANYDEVICE_KERNEL(experts_bf16, kRowThreads, ExpertsParams) { experts<DenseRows<BFloat16>>(p); }
ANYDEVICE_KERNEL(experts_f32, kRowThreads, ExpertsParams) { experts<DenseRows<float>>(p); }

}  // namespace anydevice::cuda
