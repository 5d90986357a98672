// Matrix products without tensor cores, and what comes before and after the others.

#include "backend/cuda/kernels/product.cuh"

namespace anydevice::cuda {

// B is the type of b's elements.
template <class T, class B>
ANYDEVICE_INLINE void tiles(const MatmulParams& p) {
  tiled<T>(p, [&](int64_t start, int64_t column) {
    return Slab<B>(p.b, start + column * p.b_strides.column, {p.b_strides.column, p.b_strides.row},
                   p.n - column);
  });
}

// A lane's sums of products of up to kFewRows rows of a with one column of b.
template <class T, class B>
struct Dots {
  using C = Compute<T>;
  const T* a;
  int64_t row_stride;
  int rows;
  const B* b;
  Pack<C, kFewRows> carried = {};
  Pack<C, kFewRows> sums = {};

  // Adds kPacks packs of N steps, which start `apart` from each other. Those at or past `end` count
  // as zeros. No branch lies between the loads of b, so they are all on their way at once.
  template <int kPacks, int N>
  ANYDEVICE_INLINE void add(int64_t first, int apart, int64_t end) {
    const auto load = [&](const auto* line, int pack) {
      const auto* start = line + lesser(first + pack * apart, end - N);
      if constexpr (N == 1) {
        return Pack<C, 1>{{widen(*start)}};
      } else {
        return widen(fetch_pack<N>(start, 1, N, true));
      }
    };
    Pack<C, N> weights[kPacks];
#pragma unroll
    for (int pack = 0; pack < kPacks; ++pack) weights[pack] = load(b, pack);
#pragma unroll
    for (int row = 0; row < kFewRows; ++row) {
      if (row > 0 && row >= rows) break;
#pragma unroll
      for (int pack = 0; pack < kPacks; ++pack) {
        const Pack<C, N> x = load(a + row * row_stride, pack);
        C sum = 0;
#pragma unroll
        for (int i = 0; i < N; ++i) sum += x.of[i] * weights[pack].of[i];
        sums.of[row] += first + pack * apart < end ? sum : 0;
      }
      carry(carried.of[row], sums.of[row]);
    }
  }
};

// For few rows of a or few columns of b, where both are contiguous. A team takes one column of b
// and kFewRows rows of a.
template <class T, class B>
ANYDEVICE_INLINE void dots(const MatmulParams& p) {
  using C = Compute<T>;
  // 64 bytes of b for each lane.
  constexpr int kPacks = 8 / sizeof(B);
  const int64_t groups = ceil_div(p.m, kFewRows);
  const int64_t items = p.batches * groups * p.n;
  const int64_t in_packs = p.a_packed && p.b_packed ? p.k / kDotPack * kDotPack : 0;
  for_each_item(items, p.width, [&](int64_t item, int lane) {
    // The rest of the block, or of the warp, does the same.
    if (item == items) return;
    // Neighbouring teams share the larger operand, so that it is read once.
    const int64_t within = item % (groups * p.n);
    const int64_t row = (p.m > p.n ? within / p.n : within % groups) * kFewRows;
    const int64_t column = p.m > p.n ? within % p.n : within / groups;
    const Loop::Offsets at = p.batch.at(item / (groups * p.n));
    Dots<T, B> own{static_cast<const T*>(p.a) + at.of[1] + row * p.a_strides.row, p.a_strides.row,
                   static_cast<int>(lesser<int64_t>(kFewRows, p.m - row)),
                   static_cast<const B*>(p.b) + at.of[2] + column * p.b_strides.column};
#pragma unroll 1
    for (int64_t step = lane * kDotPack; step < in_packs; step += kPacks * p.width * kDotPack)
      own.template add<kPacks, kDotPack>(step, p.width * kDotPack, in_packs);
#pragma unroll 1
    for (int64_t step = in_packs + lane; step < p.k; step += 4 * p.width)
      own.template add<4, 1>(step, p.width, p.k);
    const auto sums = across_team(own.carried, p.width, [](const auto& x, const auto& y) {
      return pairwise(x, y, [](C u, C v) { return u + v; });
    });
    C sum = sums.of[0];
#pragma unroll
    for (int i = 1; i < kFewRows; ++i) sum = lane == i ? sums.of[i] : sum;
    if (lane < own.rows) write_result<T>(p, at.of[0], row + lane, column, sum);
  });
}

// Finishes the sums that another kernel left in `a`, as the type that arithmetic is done in. `a`
// may be `out`.
template <class T>
ANYDEVICE_INLINE void epilogue(const MatmulParams& p) {
  for_each_index(p.batches * p.m * p.n, [&](int64_t result) {
    const int64_t line = result / p.n;
    const int64_t batch = p.batch.depth > 0 ? line / p.m : 0;
    const int64_t row = line - batch * p.m;
    const int64_t column = result - line * p.n;
    const Loop::Offsets at = p.batch.at(batch);
    Compute<T> sum = 0;
#pragma unroll 4
    for (int64_t part = 0; part < p.parts; ++part) {
      const int64_t start = at.of[1] + part * p.batches * p.m * p.n;
      sum += element<Compute<T>>(p.a, start, p.a_strides, row, column);
    }
    write_result<T>(p, at.of[0], row, column, sum);
  });
}

ANYDEVICE_KERNEL(batch_addresses, kThreads, AddressParams) {
  for_each_index(p.batches, [&](int64_t batch) {
    const Loop::Offsets at = p.batch.at(batch);
#pragma unroll
    for (int i = 0; i < 3; ++i) p.addresses[i * p.batches + batch] = p.first[i] + at.of[i];
  });
}

#define ANYDEVICE_DEFINE_PRODUCTS(suffix, T, B)                                              \
  ANYDEVICE_RESIDENT_KERNEL(tiled_##suffix, kThreads, sizeof(T) < 8 ? 2 : 1, MatmulParams) { \
    tiles<T, B>(p);                                                                          \
  }                                                                                          \
  ANYDEVICE_RESIDENT_KERNEL(dots_##suffix, kThreads, 2, MatmulParams) { dots<T, B>(p); }
#define ANYDEVICE_DEFINE(suffix, T)       \
  ANYDEVICE_DEFINE_PRODUCTS(suffix, T, T) \
  ANYDEVICE_KERNEL(epilogue_##suffix, kThreads, MatmulParams) { epilogue<T>(p); }
ANYDEVICE_FLOATS(ANYDEVICE_DEFINE)
ANYDEVICE_DEFINE_PRODUCTS(f32_f16, float, Float16)
ANYDEVICE_DEFINE_PRODUCTS(f32_bf16, float, BFloat16)

}  // namespace anydevice::cuda
