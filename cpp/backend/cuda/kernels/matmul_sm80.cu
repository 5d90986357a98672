// Products of half matrices on tensor cores. A block takes kTensorTile by kTensorTile results, and
// each of its four warps a quarter. Two slabs of the inputs are on their way while one is
// multiplied.

#include "backend/cuda/kernels/product.cuh"
#include "backend/cuda/kernels/tile.cuh"

namespace anydevice::cuda {

inline constexpr int kStages = 3;
inline constexpr int kWarpTile = kTensorTile / 2;
inline constexpr int kFragments = kWarpTile / kFragment;

// kTensorTile lines of a or b. A slab is kTensorDepth steps of them, and keeps the order that they
// have in memory: kTransposed if neighbouring lines, rather than steps, are neighbours there.
template <bool kTransposed>
struct Lines {
  using Slab =
      If<kTransposed, Tile<kTensorDepth, kTensorTile, true>, Tile<kTensorTile, kTensorDepth>>;

  const uint16_t* first;
  int64_t line_stride;
  int64_t step_stride;
  int64_t count;
  bool packed;

  ANYDEVICE_INLINE void fetch(Slab& slab, int64_t step, int64_t end) const {
    const uint16_t* start = first + step * step_stride;
    if constexpr (kTransposed) {
      slab.fetch([&](int row) { return start + row * step_stride; }, line_stride, end - step, count,
                 packed);
    } else {
      slab.fetch([&](int row) { return start + row * line_stride; }, step_stride, count, end - step,
                 packed);
    }
  }
};

// Half of a tile's results. The padding puts the rows that a warp writes in different banks.
using HalfTile = float[kWarpTile][kTensorTile + 8];

template <class T>
ANYDEVICE_INLINE void write_results(const MatmulParams& p, const HalfTile& sums, int64_t start,
                                    int64_t part, int64_t first_row, int64_t first_column) {
  constexpr int N = kPack<T>;
  const int own = threadIdx.x % (kTensorTile / N) * N;
  const int64_t column = first_column + own;
  const int64_t count = p.n - column;
  const int rows = static_cast<int>(lesser<int64_t>(kWarpTile, p.m - first_row));
  Pack<float, N> bias{};
  if (p.bias != nullptr)
    bias = widen(load_pack<N>(static_cast<const T*>(p.bias) + column, 1, count, false));
#pragma unroll 1
  for (int row = threadIdx.x / (kTensorTile / N); row < rows;
       row += kTensorThreads / (kTensorTile / N)) {
    const int64_t stride = p.out_strides.column;
    const int64_t at = start + (first_row + row) * p.out_strides.row + column * stride;
    auto values = load_pack<N>(&sums[row][own], 1, N, true);
    if (p.parts > 1) {
      store_pack(partial_sums(p, part) + at, 1, count, p.out_packed, values);
      continue;
    }
    values = pairwise(values, bias, [](float sum, float added) { return sum + added; });
    if (p.activation != Activation::Identity)
      values = each(values, [&](float x) { return activate(p.activation, x); });
    store_pack(static_cast<T*>(p.out) + at, stride, count, p.out_packed, narrow<T>(values));
  }
}

template <class T, class A, class B>
ANYDEVICE_INLINE void multiply_tile(const MatmulParams& p, int64_t batch, int64_t part, int64_t row,
                                    int64_t column) {
  union Shared {
    struct {
      typename A::Slab a;
      typename B::Slab b;
    } stages[kStages];
    HalfTile results;
  };
  __shared__ Shared shared;
  const Loop::Offsets at = p.batch.at(batch);
  const A a{static_cast<const uint16_t*>(p.a) + at.of[1] + row * p.a_strides.row, p.a_strides.row,
            p.a_strides.column, p.m - row, p.a_packed};
  const B b{static_cast<const uint16_t*>(p.b) + at.of[2] + column * p.b_strides.column,
            p.b_strides.column, p.b_strides.row, p.n - column, p.b_packed};
  const int own_row = threadIdx.x / kWarp / 2 * kWarpTile;
  const int own_column = threadIdx.x / kWarp % 2 * kWarpTile;
  const bool has_results = own_row < a.count && own_column < b.count;
  const int64_t first = part * p.part_length;
  const int64_t end = lesser(p.k, first + p.part_length);

  Sums sums[kFragments][kFragments] = {};
  constexpr int kAhead = (kStages - 1) * kTensorDepth;
  int filling = 0;
#pragma unroll 1
  for (int64_t step = first - kAhead; step < end; step += kTensorDepth) {
    wait_for_copies<kStages - 2>();
    __syncthreads();
    if (step + kAhead < end) {
      a.fetch(shared.stages[filling].a, step + kAhead, end);
      b.fetch(shared.stages[filling].b, step + kAhead, end);
    }
    commit_copies();
    // The stage that is filled next is the oldest, so it is the one to use now.
    filling = filling == kStages - 1 ? 0 : filling + 1;
    if (step < first || !has_results) continue;
    auto& ready = shared.stages[filling];
#pragma unroll
    for (int depth = 0; depth < kTensorDepth; depth += kFragment) {
      Fragment left[kFragments];
      Fragment right[kFragments];
#pragma unroll
      for (int i = 0; i < kFragments; ++i) {
        left[i] = ready.a.template fragment<Side::Left>(own_row + i * kFragment, depth);
        right[i] = ready.b.template fragment<Side::Right>(own_column + i * kFragment, depth);
      }
#pragma unroll
      for (int i = 0; i < kFragments * kFragments; ++i) {
        sums[i / kFragments][i % kFragments].add_product<T>(left[i / kFragments],
                                                            right[i % kFragments]);
      }
    }
  }

  // The results go through shared memory, so that each thread can store whole packs.
#pragma unroll 1
  for (int half = 0; half < kTensorTile; half += kWarpTile) {
    __syncthreads();
    if (own_row == half) {
#pragma unroll
      for (int i = 0; i < kFragments * kFragments; ++i) {
        Sums& own = sums[i / kFragments][i % kFragments];
#pragma unroll
        for (int j = 0; j < Sums::kEach; j += 2) {
          float* line = shared.results[i / kFragments * kFragment + Sums::row(j)];
          store_pack(line + own_column + i % kFragments * kFragment + Sums::column(j), 1, 2, true,
                     Pack<float, 2>{{own[j], own[j + 1]}});
        }
      }
    }
    __syncthreads();
    write_results<T>(p, shared.results, at.of[0], part, row + half, column);
  }
}

template <class T, bool kTransposedA, bool kTransposedB>
ANYDEVICE_INLINE void multiply(const MatmulParams& p) {
  // Tiles are taken down bands of this height, so that those that run together share their inputs
  // in the L2 cache.
  constexpr int64_t kBand = 8;
  const int64_t down = ceil_div(p.m, kTensorTile);
  const int64_t across = ceil_div(p.n, kTensorTile);
  for (int64_t item = blockIdx.x; item < p.batches * p.parts * down * across; item += gridDim.x) {
    const int64_t product = item / (down * across);
    const int64_t tile = item % (down * across);
    const int64_t top = tile / (kBand * across) * kBand;
    const int64_t height = lesser(kBand, down - top);
    const int64_t within = tile - top * across;
    multiply_tile<T, Lines<kTransposedA>, Lines<kTransposedB>>(
        p, product / p.parts, product % p.parts, (top + within % height) * kTensorTile,
        within / height * kTensorTile);
  }
}

// The letters say whether a and b have contiguous rows or columns.
#define ANYDEVICE_DEFINE(name, transposed_a, transposed_b)               \
  ANYDEVICE_KERNEL(tensor_##name##_f16, kTensorThreads, MatmulParams) {  \
    multiply<Float16, transposed_a, transposed_b>(p);                    \
  }                                                                      \
  ANYDEVICE_KERNEL(tensor_##name##_bf16, kTensorThreads, MatmulParams) { \
    multiply<BFloat16, transposed_a, transposed_b>(p);                   \
  }
ANYDEVICE_DEFINE(rc, false, false)
ANYDEVICE_DEFINE(rr, false, true)
ANYDEVICE_DEFINE(cc, true, false)
ANYDEVICE_DEFINE(cr, true, true)

}  // namespace anydevice::cuda
