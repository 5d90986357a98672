// Elementwise functions of one tensor.

#include "cuda/kernels/functions.cuh"
#include "cuda/kernels/map.cuh"

namespace anydevice::cuda {

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Negative>, C x) {
  return -x;
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Abs>, C x) {
  return fabs(x);
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Exp>, C x) {
  return exp(x);
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Log>, C x) {
  return log(x);
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Sqrt>, C x) {
  return sqrt(x);
}

// These two are not inlined: each has a long path for large arguments, which would be repeated for
// every element of a pack.
template <class C>
__attribute__((noinline)) C apply(OpTag<Op::Sin>, C x) {
  return sin(x);
}

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::Cos>, C x) {
  return cos(x);
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Tanh>, C x) {
  return tanh(x);
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Sigmoid>, C x) {
  return logistic(C(1), x);
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Relu>, C x) {
  return relu(x);
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Silu>, C x) {
  return logistic(x, x);
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Gelu>, C x) {
  return gelu(x);
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::GeluTanh>, C x) {
  return logistic(x, x * (C(kGeluCubic) * x * x + C(kGeluLinear)));
}

template <class T>
ANYDEVICE_INLINE void unary(const MapParams& p) {
  for_each_index(p.packs, [&](int64_t pack) {
    const Place<kPack<T>> place(p, pack);
    const auto values = widen(place.template load<T>(1));
    place.store(narrow<T>(with_op<Family::Unary, T>(
        p.op, [&](auto op) { return each(values, [=](Compute<T> x) { return apply(op, x); }); })));
  });
}

#define ANYDEVICE_DEFINE(suffix, T) \
  ANYDEVICE_KERNEL(unary_##suffix, kThreads, MapParams) { unary<T>(p); }
ANYDEVICE_FLOATS(ANYDEVICE_DEFINE)

}  // namespace anydevice::cuda
