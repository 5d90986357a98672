// Products with chosen experts' dense weights. A warp takes kFewRows places and one column. Places
// with one expert read its weights once.

#include "backend/cuda/kernels/product.cuh"

namespace anydevice::cuda {

template <class T>
ANYDEVICE_INLINE void experts(const ExpertsParams& p) {
  const int64_t items = ceil_div(p.pairs, kFewRows) * p.n;
  for_each_item(items, kWarp, [&](int64_t item, int lane) {
    // The rest of the warp does the same.
    if (item == items) return;
    const int64_t place = item / p.n * kFewRows;
    const int64_t column = item % p.n;
    const int count = static_cast<int>(lesser<int64_t>(kFewRows, p.pairs - place));
    const float* x[kFewRows];
#pragma unroll
    for (int i = 0; i < kFewRows; ++i)
      x[i] = p.x + p.pair_at(place + lesser(i, count - 1)) / p.sharing * p.k;
    Pack<float, kFewRows> sums = {};
    for (int first = 0, end = 0; first < count; first = end) {
      const int64_t expert = p.first_row_of(p.pair_at(place + first));
      while (end < count && p.first_row_of(p.pair_at(place + end)) == expert) ++end;
      const T* line = static_cast<const T*>(p.weights) + (expert + column) * p.k;
#pragma unroll 1
      for (int64_t at = lane * kDotPack; at < p.k; at += kWarp * kDotPack) {
        const auto weights = widen(fetch_pack<kDotPack>(line + at, 1, p.k - at, p.packed));
#pragma unroll
        for (int i = 0; i < kFewRows; ++i) {
          if (i < first || i >= end) continue;
          const auto values = load_pack<kDotPack>(x[i] + at, 1, p.k - at, p.packed);
#pragma unroll
          for (int j = 0; j < kDotPack; ++j) sums.of[i] += weights.of[j] * values.of[j];
        }
      }
    }
    sums = across_lanes(sums, kWarp, [](const auto& a, const auto& b) {
      return pairwise(a, b, [](float u, float v) { return u + v; });
    });
    if (lane >= count) return;
    float sum = sums.of[0];
#pragma unroll
    for (int i = 1; i < kFewRows; ++i) sum = lane == i ? sums.of[i] : sum;
    const int64_t pair = p.pair_at(place + lane);
    if (p.bias != nullptr) sum += p.bias[p.first_row_of(pair) + column];
    p.out[pair * p.n + column] = activate(p.activation, sum);
  });
}

#define ANYDEVICE_DEFINE(suffix, T) \
  ANYDEVICE_RESIDENT_KERNEL(experts_##suffix, kThreads, 4, ExpertsParams) { experts<T>(p); }
ANYDEVICE_DEFINE(f16, Float16)
ANYDEVICE_DEFINE(bf16, BFloat16)
ANYDEVICE_DEFINE(f32, float)

}  // namespace anydevice::cuda
