// The function of each unary op, on one value.
#pragma once

#include "backend/cuda/kernels/functions.cuh"

namespace anydevice::cuda {

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Negative>, C x) {
  return -Wrapping<C>(x);
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Abs>, C x) {
  if constexpr (kIsFloat<C>) return fabs(x);
  return x > 0 || !kIsSigned<C> ? x : C(-Wrapping<C>(x));
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Floor>, C x) {
  if constexpr (kIsFloat<C>) return floor(x);
  return x;
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Ceil>, C x) {
  if constexpr (kIsFloat<C>) return ceil(x);
  return x;
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Round>, C x) {
  if constexpr (kIsFloat<C>) return rint(x);
  return x;
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::LogicalNot>, C x) {
  return x ^ 1;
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

}  // namespace anydevice::cuda
