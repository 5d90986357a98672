// Elementwise functions of three tensors.

#include "backend/cuda/kernels/map.cuh"

namespace anydevice::cuda {

// T is an unsigned integer of the elements' size.
template <class T>
ANYDEVICE_INLINE void where(const MapParams& p) {
  constexpr int N = gpu::kMixedPack;
  for_each_index(p.packs, [&](int64_t pack) {
    const Place<N> place(p, pack);
    const auto condition = place.template load<uint8_t>(1);
    const auto a = place.template load_or_repeat<T>(2);
    auto result = place.template load_or_repeat<T>(3);
#pragma unroll
    for (int i = 0; i < N; ++i) result.of[i] = condition.of[i] != 0 ? a.of[i] : result.of[i];
    place.store(result);
  });
}

template <class T>
ANYDEVICE_INLINE void clip(const MapParams& p) {
  using C = Value<T>;
  for_each_index(p.packs, [&](int64_t pack) {
    const Place<gpu::kMixedPack> place(p, pack);
    const auto raised = pairwise(place.template read<T>(1), place.template read<T>(2),
                                 [](C x, C min) { return maximum(x, min); });
    place.template write<T>(
        pairwise(raised, place.template read<T>(3), [](C x, C max) { return minimum(x, max); }));
  });
}

#define ANYDEVICE_WHERE(suffix, T) \
  ANYDEVICE_KERNEL(where_##suffix, kThreads, MapParams) { where<T>(p); }
ANYDEVICE_SIZES(ANYDEVICE_WHERE)

#define ANYDEVICE_CLIP(suffix, T) \
  ANYDEVICE_KERNEL(clip_##suffix, kThreads, MapParams) { clip<T>(p); }
ANYDEVICE_ORDERED(ANYDEVICE_CLIP)

}  // namespace anydevice::cuda
