// Elementwise functions of two tensors, or of a tensor and a number.

#include "cuda/kernels/map.cuh"

namespace anydevice::cuda {

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Add>, C a, C b) {
  return a + b;
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Subtract>, C a, C b) {
  return a - b;
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Multiply>, C a, C b) {
  return a * b;
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Divide>, C a, C b) {
  return a / b;
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Maximum>, C a, C b) {
  return a > b || a != a ? a : b;
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Minimum>, C a, C b) {
  return a < b || a != a ? a : b;
}

template <class Stored>
ANYDEVICE_INLINE void binary(const MapParams& p) {
  using T = Wrapping<Stored>;
  using C = Compute<T>;
  const C number = kIsFloat<C> ? static_cast<C>(p.real) : static_cast<C>(p.integer);
  for_each_index(p.packs, [&](int64_t pack) {
    const Place<kPack<T>> place(p, pack);
    auto a = widen(place.template load<T>(1));
    auto b =
        p.number_side < 0 ? widen(place.template load<T>(2)) : each(a, [=](C) { return number; });
    if (p.number_side == 0) {
      const auto tensor = a;
      a = b;
      b = tensor;
    }
    place.store(narrow<T>(with_op<Family::Binary, Stored>(
        p.op, [&](auto op) { return pairwise(a, b, [=](C x, C y) { return apply(op, x, y); }); })));
  });
}

#define ANYDEVICE_DEFINE(suffix, T) \
  ANYDEVICE_KERNEL(binary_##suffix, kThreads, MapParams) { binary<T>(p); }
ANYDEVICE_ARITHMETIC(ANYDEVICE_DEFINE)

}  // namespace anydevice::cuda
