// Elementwise functions of one tensor.

#include "backend/cuda/kernels/map.cuh"
#include "backend/cuda/kernels/unary.cuh"

namespace anydevice::cuda {

template <class T>
ANYDEVICE_INLINE void unary(const MapParams& p) {
  for_each_index(p.packs, [&](int64_t pack) {
    const Place<kValuePack<T>> place(p, pack);
    const auto values = place.template read<T>(1);
    place.template write<T>(with_op<Family::Unary, T>(
        p.op, [&](auto op) { return each(values, [=](Value<T> x) { return apply(op, x); }); }));
  });
}

#define ANYDEVICE_DEFINE(suffix, T) \
  ANYDEVICE_KERNEL(unary_##suffix, kThreads, MapParams) { unary<T>(p); }
ANYDEVICE_ORDERED(ANYDEVICE_DEFINE)

}  // namespace anydevice::cuda
