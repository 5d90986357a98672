// Comparisons, and the tests for NaN and infinity.

#include "backend/cuda/kernels/map.cuh"

namespace anydevice::cuda {

template <class C>
ANYDEVICE_INLINE uint8_t ordering(C a, C b, bool absolute) {
  if constexpr (kIsFloat<C>) a = absolute ? fabs(a) : a;
  return a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered;
}

template <class T>
ANYDEVICE_INLINE void compare(const MapParams& p) {
  constexpr int N = gpu::kMixedPack;
  for_each_index(p.packs, [&](int64_t pack) {
    const Place<N> place(p, pack);
    const auto a = place.template read<T>(1);
    const auto b = place.template read<T>(2);
    Pack<uint8_t, N> result;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      result.of[i] =
          (ordering(a.of[i], b.of[i], p.comparison.absolute) & p.comparison.accepted) != 0 ? 1 : 0;
    }
    place.store(result);
  });
}

#define ANYDEVICE_DEFINE(suffix, T) \
  ANYDEVICE_KERNEL(compare_##suffix, kThreads, MapParams) { compare<T>(p); }
ANYDEVICE_ORDERED(ANYDEVICE_DEFINE)

}  // namespace anydevice::cuda
