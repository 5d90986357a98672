// Elementwise functions of one tensor.

#include "cuda/kernels/functions.cuh"
#include "cuda/kernels/map.cuh"

namespace anydevice::cuda {

template <class C, int N>
ANYDEVICE_INLINE Pack<C, N> apply(Op op, const Pack<C, N>& pack) {
  switch (op) {
    case Op::Negative:
      return each(pack, [](C x) { return -x; });
    case Op::Abs:
      return each(pack, [](C x) { return fabs(x); });
    case Op::Exp:
      return each(pack, [](C x) { return exp(x); });
    case Op::Log:
      return each(pack, [](C x) { return log(x); });
    case Op::Sqrt:
      return each(pack, [](C x) { return sqrt(x); });
    case Op::Tanh:
      return each(pack, [](C x) { return tanh(x); });
    case Op::Sigmoid:
      return each(pack, [](C x) { return logistic(C(1), x); });
    case Op::Relu:
      return each(pack, [](C x) { return relu(x); });
    case Op::Silu:
      return each(pack, [](C x) { return logistic(x, x); });
    case Op::Gelu:
      return each(pack, [](C x) { return gelu(x); });
    default:
      return each(pack,
                  [](C x) { return logistic(x, x * (C(kGeluCubic) * x * x + C(kGeluLinear))); });
  }
}

template <class T>
ANYDEVICE_INLINE void unary(const MapParams& p) {
  for_each_index(p.packs, [&](int64_t pack) {
    const Place<kPack<T>> place(p, pack);
    place.store(narrow<T>(apply(p.op, widen(place.template load<T>(1)))));
  });
}

#define ANYDEVICE_DEFINE(suffix, T) \
  ANYDEVICE_KERNEL(unary_##suffix, kThreads, MapParams) { unary<T>(p); }
ANYDEVICE_FLOATS(ANYDEVICE_DEFINE)

}  // namespace anydevice::cuda
