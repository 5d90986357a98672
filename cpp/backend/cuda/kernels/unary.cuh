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
ANYDEVICE_INLINE C apply(OpTag<Op::Trunc>, C x) {
  if constexpr (kIsFloat<C>) return trunc(x);
  return x;
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Sign>, C x) {
  if (x > 0) return 1;
  return x == 0 || x != x ? x : C(-1);
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::BitwiseInvert>, C x) {
  return ~x;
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

// Only rare.cu has the rest.

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::Expm1>, C x) {
  return expm1(x);
}

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::Log1p>, C x) {
  return log1p(x);
}

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::Log2>, C x) {
  // A power of two gives a whole number.
  int power = 0;
  return frexp(x, &power) == C(0.5) ? C(power - 1) : log2(x);
}

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::Log10>, C x) {
  // A power of ten gives a whole number.
  const C result = log10(x);
  const C whole = rint(result);
  return fabs(result - whole) <= fabs(whole) * C(sizeof(C) == 8 ? 0x1p-52 : 0x1p-23) ? whole
                                                                                     : result;
}

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::Tan>, C x) {
  return tan(x);
}

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::Asin>, C x) {
  return asin(x);
}

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::Acos>, C x) {
  return acos(x);
}

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::Atan>, C x) {
  return atan(x);
}

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::Sinh>, C x) {
  return sinh(x);
}

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::Cosh>, C x) {
  return cosh(x);
}

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::Asinh>, C x) {
  return asinh(x);
}

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::Acosh>, C x) {
  return acosh(x);
}

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::Atanh>, C x) {
  return atanh(x);
}

}  // namespace anydevice::cuda
