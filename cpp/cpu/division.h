// Division that rounds down, of vectors of any arithmetic type. It agrees with common/division.h.
#pragma once

#include "common/division.h"
#include "cpu/elementary.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

template <class V>
__attribute__((noinline)) Division<V> divide_each_lane(V a, V b) {
  Division<V> result{};
  for (int lane = 0; lane < kLanesOf<V>; ++lane) {
    const auto [quotient, remainder] = divide_down<Lane<V>>(a[lane], b[lane]);
    result.quotient[lane] = quotient;
    result.remainder[lane] = remainder;
  }
  return result;
}

template <class V>
ANYDEVICE_INLINE Division<V> divide_floats(V a, V b) {
  using T = Lane<V>;
  constexpr auto kExact = static_cast<T>(uint64_t{1} << (Format<T>::kFraction - 1));
  V quotient = round_lanes<Rounding::Down>(a / b);
  const auto ordinary = (absolute(quotient) < kExact) & (absolute(b) < kInfinity<T>);
  if (!kHasFma || any(~ordinary)) return divide_each_lane(a, b);
  // If the division was rounded up to a whole number, what is left has the wrong sign.
  const V rest = mul_add(-quotient, b, a);
  quotient = (b < 0 ? rest > 0 : rest < 0) ? quotient - 1 : quotient;
  return {quotient, with_sign(mul_add(-quotient, b, a), b)};
}

// a / b without its fraction, by way of floats that hold both exactly.
template <class V>
ANYDEVICE_INLINE V divide_as_floats(V a, V b) {
  using T = Lane<V>;
  using Float = If<sizeof(T) <= 2, float, double>;
  // The floats fill several vectors, which the compiler makes of a plain loop.
  T quotients[kLanes<T>];
  T divisors[kLanes<T>];
  write(quotients, a);
  write(divisors, b);
  for (int64_t i = 0; i < kLanes<T>; ++i) {
    quotients[i] =
        static_cast<T>(static_cast<Float>(quotients[i]) / static_cast<Float>(divisors[i]));
  }
  return read<V>(quotients);
}

template <class V>
ANYDEVICE_INLINE Division<V> divide_integers(V a, V b) {
  using T = Lane<V>;
  if constexpr (sizeof(T) == 8) {
    if (any((bits(absolute(a)) | bits(absolute(b))) >> 53 != 0)) return divide_each_lane(a, b);
  }
  // These two divisors could take a quotient out of range, so they are dealt with apart.
  const auto minus_one = kIsSigned<T> ? b == static_cast<T>(-1) : Signed<V>{};
  const V divisor = (b == 0) | minus_one ? splat<V>(1) : b;
  V quotient = divide_as_floats(a, divisor);
  V rest = a - quotient * divisor;
  if constexpr (kIsSigned<T>) {
    const auto rounded_up = (rest != 0) & ((rest ^ b) < 0);
    rest += b & rounded_up;
    quotient = minus_one ? bit_cast<V>(-bits(a)) : quotient + rounded_up;
  }
  return {b == 0 ? V{} : quotient, rest};
}

template <class V>
ANYDEVICE_INLINE Division<V> divide_lanes(V a, V b) {
  if constexpr (kIsFloat<Lane<V>>) {
    return divide_floats(a, b);
  } else {
    return divide_integers(a, b);
  }
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
