// Elementwise functions of two tensors, or of a tensor and a number.

#include "cuda/kernels/map.cuh"

namespace anydevice::cuda {

template <class C, int N>
ANYDEVICE_INLINE Pack<C, N> apply(Op op, const Pack<C, N>& a, const Pack<C, N>& b) {
  if (op == Op::Add) return pairwise(a, b, [](C x, C y) { return x + y; });
  if (op == Op::Subtract) return pairwise(a, b, [](C x, C y) { return x - y; });
  if constexpr (kIsFloat<C>) {
    if (op == Op::Divide) return pairwise(a, b, [](C x, C y) { return x / y; });
    if (op == Op::Maximum) return pairwise(a, b, [](C x, C y) { return x > y || x != x ? x : y; });
    if (op == Op::Minimum) return pairwise(a, b, [](C x, C y) { return x < y || x != x ? x : y; });
  }
  return pairwise(a, b, [](C x, C y) { return x * y; });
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
    place.store(narrow<T>(apply(p.op, a, b)));
  });
}

#define ANYDEVICE_DEFINE(suffix, T) \
  ANYDEVICE_KERNEL(binary_##suffix, kThreads, MapParams) { binary<T>(p); }
ANYDEVICE_ARITHMETIC(ANYDEVICE_DEFINE)

}  // namespace anydevice::cuda
