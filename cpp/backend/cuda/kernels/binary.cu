// Elementwise functions of two tensors, or of a tensor and a number.

#include "backend/cuda/kernels/binary.cuh"
#include "backend/cuda/kernels/map.cuh"

namespace anydevice::cuda {

template <class T>
ANYDEVICE_INLINE void binary(const MapParams& p) {
  using C = Value<T>;
  for_each_index(p.packs, [&](int64_t pack) {
    const Place<kValuePack<T>> place(p, pack);
    const auto side = [&](int operand) {
      if constexpr (kIsHalf<T>) {
        // A number beside a half tensor is a float32.
        if (p.is_scalar[operand]) return place.template repeat<C>(operand);
      }
      return place.template read<T>(operand);
    };
    const auto a = side(1);
    const auto b = side(2);
    place.template write<T>(with_op<Family::Binary, T>(
        p.op, [&](auto op) { return pairwise(a, b, [=](C x, C y) { return apply(op, x, y); }); }));
  });
}

#define ANYDEVICE_DEFINE(suffix, T) \
  ANYDEVICE_KERNEL(binary_##suffix, kThreads, MapParams) { binary<T>(p); }
ANYDEVICE_ORDERED(ANYDEVICE_DEFINE)

}  // namespace anydevice::cuda
