// Matrix products for where cuBLAS is absent or cannot take the layout, and what follows its own.

#include "cuda/kernels/product.cuh"

namespace anydevice::cuda {

// B is the type of b's elements.
template <class T, class B>
ANYDEVICE_INLINE void tiles(const MatmulParams& p) {
  tiled<T>(p, [&](int64_t start, int64_t column) {
    return Slab<B>(p.b, start + column * p.b_strides.column, {p.b_strides.column, p.b_strides.row},
                   p.n - column);
  });
}

// A warp per result, for a matrix with contiguous rows times a few vectors.
template <class T, class B>
ANYDEVICE_INLINE void dots(const MatmulParams& p) {
  using C = Compute<T>;
  const int64_t results = p.batches * p.m * p.n;
  for_each_item(results, kWarp, [&](int64_t result, int lane) {
    if (result == results) return;
    const Loop::Offsets at = p.batch.at(result / p.m / p.n);
    const int64_t row = result % p.m;
    const int64_t column = result / p.m % p.n;
    C carried = 0;
    C sum = 0;
    for (int64_t first = 0; first < p.k; first += kWarp * kTermsPerCarry) {
      const int64_t end = lesser(p.k, first + kWarp * kTermsPerCarry);
#pragma unroll 8
      for (int64_t step = first + lane; step < end; step += kWarp) {
        sum += element<T>(p.a, at.of[1], p.a_strides, row, step) *
               element<B>(p.b, at.of[2], p.b_strides, step, column);
      }
      carry(carried, sum);
    }
    sum = across_team(carried, kWarp, [](C x, C y) { return x + y; });
    if (lane == 0) write_result<T>(p, at.of[0], row, column, sum);
  });
}

// Finishes sums that cuBLAS left in `a`, as the type that arithmetic is done in. `a` may be `out`.
template <class T>
ANYDEVICE_INLINE void epilogue(const MatmulParams& p) {
  for_each_index(p.batches * p.m * p.n, [&](int64_t result) {
    const int64_t line = result / p.n;
    const int64_t batch = p.batch.depth > 0 ? line / p.m : 0;
    const int64_t row = line - batch * p.m;
    const int64_t column = result - line * p.n;
    const Loop::Offsets at = p.batch.at(batch);
    write_result<T>(p, at.of[0], row, column,
                    element<Compute<T>>(p.a, at.of[1], p.a_strides, row, column));
  });
}

#define ANYDEVICE_DEFINE_PRODUCTS(suffix, T, B)                                \
  ANYDEVICE_KERNEL(tiled_##suffix, kThreads, MatmulParams) { tiles<T, B>(p); } \
  ANYDEVICE_KERNEL(dots_##suffix, kThreads, MatmulParams) { dots<T, B>(p); }
#define ANYDEVICE_DEFINE(suffix, T)       \
  ANYDEVICE_DEFINE_PRODUCTS(suffix, T, T) \
  ANYDEVICE_KERNEL(epilogue_##suffix, kThreads, MatmulParams) { epilogue<T>(p); }
ANYDEVICE_FLOATS(ANYDEVICE_DEFINE)
ANYDEVICE_DEFINE_PRODUCTS(f32_f16, float, Float16)
ANYDEVICE_DEFINE_PRODUCTS(f32_bf16, float, BFloat16)

}  // namespace anydevice::cuda
