// The function of each binary op, on two values.
#pragma once

#include "backend/cuda/kernels/values.cuh"
#include "ops/division.h"

namespace anydevice::cuda {

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Add>, C a, C b) {
  return Wrapping<C>(a) + Wrapping<C>(b);
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Subtract>, C a, C b) {
  return Wrapping<C>(a) - Wrapping<C>(b);
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Multiply>, C a, C b) {
  return Wrapping<C>(a) * Wrapping<C>(b);
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Divide>, C a, C b) {
  return a / b;
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Maximum>, C a, C b) {
  return maximum(a, b);
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::Minimum>, C a, C b) {
  return minimum(a, b);
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::LogicalAnd>, C a, C b) {
  return a & b;
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::LogicalOr>, C a, C b) {
  return a | b;
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::LogicalXor>, C a, C b) {
  return a ^ b;
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::BitwiseAnd>, C a, C b) {
  return a & b;
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::BitwiseOr>, C a, C b) {
  return a | b;
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::BitwiseXor>, C a, C b) {
  return a ^ b;
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::LeftShift>, C a, C b) {
  return static_cast<uint64_t>(b) > 63 ? 0 : Wrapping<C>(a) << b;
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::RightShift>, C a, C b) {
  return static_cast<uint64_t>(b) > 63 ? a >> 63 >> 1 : a >> b;
}

template <class C>
ANYDEVICE_INLINE C apply(OpTag<Op::CopySign>, C a, C b) {
  return copysign(a, b);
}

// The next three are long, so they are not inlined for every element of a pack.

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::FloorDivide>, C a, C b) {
  return divide_down(a, b).quotient;
}

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::Remainder>, C a, C b) {
  return divide_down(a, b).remainder;
}

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::Pow>, C a, C b) {
  if constexpr (kIsFloat<C>) {
    if (b == 2) return a * a;
    // CUDA's pow can be a unit off even where the result is a whole number that C holds.
    constexpr C kLargestWhole = sizeof(C) == 8 ? 0x1p53 : 0x1p24;
    const C power = pow(a, b);
    const bool whole = b >= 1 && b <= 53 && b == floor(b) && a == floor(a);
    if (!whole || fabs(power) > kLargestWhole) return power;
    C product = a;
    ANYDEVICE_KEEP_ROLLED
    for (int left = static_cast<int>(b); left > 1; --left) product *= a;
    return product;
  } else {
    auto left = static_cast<uint64_t>(b);
    if constexpr (kIsSigned<C>) {
      if (b < 0 && a != 1 && a != -1) return 0;
      if (b < 0) left %= 2;
    }
    uint64_t result = 1;
    for (auto base = static_cast<uint64_t>(a); left != 0; left /= 2, base *= base) {
      if (left % 2 != 0) result *= base;
    }
    return static_cast<C>(result);
  }
}

// Only rare.cu has the rest.

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::Atan2>, C a, C b) {
  return atan2(a, b);
}

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::Hypot>, C a, C b) {
  return hypot(a, b);
}

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::LogAddExp>, C a, C b) {
  // Two equal infinities have no difference.
  return maximum(a, b) + log1p(exp(a == b ? 0 : -fabs(a - b)));
}

template <class C>
__attribute__((noinline)) C apply(OpTag<Op::NextAfter>, C a, C b) {
  return nextafter(a, b);
}

}  // namespace anydevice::cuda
