// Reading and writing the elements of any dtype that has arithmetic or an order. Kernels wait on
// memory anyway, so the integers share one kernel that computes in int64, and the PTX stays small.
#pragma once

#include "backend/cuda/kernels/pack.cuh"

// As ANYDEVICE_FLOATS. kernel_name() in backend/cuda/launch.h has the same suffixes.
#define ANYDEVICE_ORDERED(DEFINE) \
  ANYDEVICE_FLOATS(DEFINE) DEFINE(int, AnyInteger) DEFINE(u64, uint64_t)

namespace anydevice {

// Stands for bool, or any integer dtype that an int64 holds. An IntegerFormat says which.
struct AnyInteger {};
template <>
inline constexpr bool kInBools<AnyInteger> = true;

}  // namespace anydevice

namespace anydevice::cuda {

// What the elements are in registers.
template <class T>
using Value = If<kSame<T, AnyInteger>, int64_t, Compute<T>>;

template <class T>
inline constexpr int kValuePack = kIsFloat<T> ? kPack<T> : gpu::kMixedPack;

// Returns body(U{}), where U is the unsigned integer of the format's size.
template <class Body>
ANYDEVICE_INLINE auto with_size(IntegerFormat format, Body body) {
  if (format.itemsize == 8) return body(uint64_t{});
  if (format.itemsize == 4) return body(uint32_t{});
  return format.itemsize == 2 ? body(uint16_t{}) : body(uint8_t{});
}

// The values of the pack that load(U{}) reads as elements of type U.
template <class T, class Load>
ANYDEVICE_INLINE auto load_values(IntegerFormat format, Load load) {
  if constexpr (kSame<T, AnyInteger>) {
    const auto bits = with_size(
        format, [&](auto element) { return each(load(element), [](uint64_t x) { return x; }); });
    const uint64_t sign = format.is_signed ? uint64_t{1} << (8 * format.itemsize - 1) : 0;
    return each(bits, [=](uint64_t x) {
      return static_cast<int64_t>(format.is_bool && x != 0 ? 1 : (x ^ sign) - sign);
    });
  } else {
    return widen(load(T{}));
  }
}

// Calls store(pack) with the values as elements. Integers wrap.
template <class T, int N, class Store>
ANYDEVICE_INLINE void store_values(IntegerFormat format, const Pack<Value<T>, N>& values,
                                   Store store) {
  if constexpr (kSame<T, AnyInteger>) {
    with_size(format, [&](auto element) {
      store(each(values, [](int64_t x) { return static_cast<decltype(element)>(x); }));
    });
  } else {
    store(narrow<T>(values));
  }
}

// These two give NaN where either side is NaN.
template <class C>
ANYDEVICE_INLINE C maximum(C a, C b) {
  return a > b || a != a ? a : b;
}

template <class C>
ANYDEVICE_INLINE C minimum(C a, C b) {
  return a < b || a != a ? a : b;
}

}  // namespace anydevice::cuda
