// Products of a few rows with dense weights, fused with what comes before and after them.

#include "backend/cuda/kernels/product.cuh"
#include "ops/norm.h"

namespace anydevice::cuda {

// The input of the products. Each block finds the norms for itself.
class Input {
 public:
  // The whole block must call this.
  ANYDEVICE_INLINE explicit Input(const LinearsParams& p) : p_(p) {
    __shared__ Scales scales[kFewRows];
#pragma unroll 1
    for (int row = 0; row < p.m; ++row) {
      const Scales found = p.normalises ? scales_of(row_of(row)) : Scales{1, 1};
      if (threadIdx.x == 0) scales[row] = found;
    }
    __syncthreads();
    scales_ = scales;
  }

  // N values of a row from `column`, with zeros past its end.
  template <int N>
  ANYDEVICE_INLINE Pack<float, N> at(int row, int64_t column) const {
    const auto load = [&](const float* first) {
      return load_pack<N>(first + column, 1, p_.k - column, p_.packed);
    };
    const Scales own = scales_[row];
    const auto x = each(load(row_of(row)), [=](float x) { return x * own.shrink * own.scale; });
    if (p_.factors == nullptr) return x;
    return pairwise(x, load(p_.factors + row * p_.factors_stride),
                    [](float a, float b) { return a * b; });
  }

 private:
  struct Scales {
    float shrink;
    float scale;
  };

  ANYDEVICE_INLINE const float* row_of(int row) const {
    return static_cast<const float*>(p_.x) + row * p_.k;
  }

  ANYDEVICE_INLINE Scales scales_of(const float* x) const {
#pragma unroll 1
    for (float shrink = 1;; shrink = kNormShrink<float>) {
      LongSum<float> own{0};
#pragma unroll 1
      for (int64_t i = threadIdx.x; i < p_.k; i += blockDim.x)
        own += (x[i] * shrink) * (x[i] * shrink);
      const float sum = across_team(static_cast<float>(own), static_cast<int>(blockDim.x),
                                    [](float a, float b) { return a + b; });
      if (sum < infinity<float>() || shrink != 1)
        return {shrink, 1 / sqrtf(sum / static_cast<float>(p_.k) + p_.eps * shrink * shrink)};
    }
  }

  const LinearsParams& p_;
  const Scales* scales_;
};

ANYDEVICE_INLINE void write_sum(const LinearsParams& p, const LinearsSizes::Tile& tile, int row,
                                int64_t column, float sum) {
  const int64_t at = tile.start + row * p.n[tile.product] + column;
  if (tile.product == 0) sum = activate(p.activation, sum);
  static_cast<float*>(p.out)[at] = p.addend != nullptr ? p.addend[at] + sum : sum;
}

// A warp takes one column.
template <class W>
ANYDEVICE_INLINE void dense_linears(const LinearsParams& p) {
  // 64 bytes of the weights for each lane.
  constexpr int kPacks = 8 / sizeof(W);
  constexpr int kApart = kWarp * kDotPack;
  const Input input(p);
  const int64_t columns = p.count_tiles(1);
  for_each_item(columns, kWarp, [&](int64_t item, int lane) {
    // The rest of the warp does the same.
    if (item == columns) return;
    const LinearsSizes::Tile tile = p.tile(item, 1);
    const W* line = static_cast<const W*>(p.weights[tile.product]) + tile.number * p.k;
    Pack<float, kFewRows> carried = {};
    Pack<float, kFewRows> sums = {};
#pragma unroll 1
    for (int64_t first = lane * kDotPack; first < p.k; first += kPacks * kApart) {
      Fetched<W, kDotPack> fetched[kPacks];
#pragma unroll
      for (int i = 0; i < kPacks; ++i) {
        const int64_t step = first + i * kApart;
        fetched[i] = fetch_pack<kDotPack>(line + step, 1, p.k - step, p.packed);
      }
#pragma unroll
      for (int row = 0; row < kFewRows; ++row) {
        if (row > 0 && row >= p.m) break;
#pragma unroll
        for (int i = 0; i < kPacks; ++i) {
          if (first + i * kApart >= p.k) break;
          const auto x = input.at<kDotPack>(row, first + i * kApart);
          const auto weights = widen(fetched[i]);
#pragma unroll
          for (int j = 0; j < kDotPack; ++j) sums.of[row] += x.of[j] * weights.of[j];
        }
        carry(carried.of[row], sums.of[row]);
      }
    }
    sums = across_lanes(carried, kWarp, [](const auto& x, const auto& y) {
      return pairwise(x, y, [](float u, float v) { return u + v; });
    });
    float sum = sums.of[0];
#pragma unroll
    for (int i = 1; i < kFewRows; ++i) sum = lane == i ? sums.of[i] : sum;
    if (lane < p.m) write_sum(p, tile, lane, tile.number, sum);
  });
}

#define ANYDEVICE_DEFINE(suffix, W) \
  ANYDEVICE_RESIDENT_KERNEL(linears_##suffix, kThreads, 2, LinearsParams) { dense_linears<W>(p); }
ANYDEVICE_DEFINE(f16, Float16)
ANYDEVICE_DEFINE(bf16, BFloat16)
ANYDEVICE_DEFINE(f32, float)

}  // namespace anydevice::cuda
