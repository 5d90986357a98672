// Division that rounds down, of vectors of any arithmetic type. It agrees with ops/division.h.
#pragma once

#include "backend/cpu/elementary.h"
#include "backend/cpu/span.h"
#include "ops/division.h"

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

// 64-bit integers are divided as doubles if they are small enough. Most instruction sets cannot
// convert them, but adding one to the bits of kRounder adds it to that number.
template <class V>
ANYDEVICE_INLINE Division<V> divide_wide_integers(V a, V b) {
  using D = Vec<double>;
  const D rounder = splat<D>(Format<double>::kRounder);
  const uint64_t bias = kIsSigned<Lane<V>> ? uint64_t{1} << 50 : 0;
  if (any((((bits(a) + bias) | (bits(b) + bias)) >> 51 != 0) | (b == 0)))
    return divide_each_lane(a, b);
  const D top = bit_cast<D>(bits(a) + bits(rounder)) - rounder;
  const D bottom = bit_cast<D>(bits(b) + bits(rounder)) - rounder;
  const D quotient = round_lanes<Rounding::Down>(top / bottom);
  const auto to_integer = [=](D x) { return bit_cast<V>(bits(x + rounder) - bits(rounder)); };
  return {to_integer(quotient), to_integer(top - quotient * bottom)};
}

// The quotients or remainders of integers of up to 32 bits, by one positive divisor. (a + 1/2) / b
// is too far from a whole number for the error of multiplying by 1 / b to take it past one.
template <bool kRemainder, class T>
void divide_by_number(T* out, const T* in, int64_t count, T divisor) {
  using Float = If<sizeof(T) <= 2, float, double>;
  using Integer = If<sizeof(T) <= 2, int32_t, T>;
  const auto inverse = splat<Vec<Float>>(1 / static_cast<Float>(divisor));
  for_each_vector<Float>(count, [=](int64_t i, auto width) {
    Vec<Float> a;
    if constexpr (sizeof(T) <= 2) {
      a = convert_lanes<Float>(load_as<int32_t>(in + i, width));
    } else {
      a = load_as<Float>(in + i, width);
    }
    const auto quotient = round_lanes<Rounding::Down>(mul_add(a, inverse, inverse * Float{0.5}));
    const auto result = kRemainder ? a - quotient * static_cast<Float>(divisor) : quotient;
    store(out + i, convert_lanes<T>(convert_lanes<Integer>(result)), width);
  });
}

template <class V>
ANYDEVICE_INLINE Division<V> divide_lanes(V a, V b) {
  if constexpr (kIsFloat<Lane<V>>) {
    return divide_floats(a, b);
  } else if constexpr (sizeof(Lane<V>) == 8) {
    return divide_wide_integers(a, b);
  } else {
    return divide_integers(a, b);
  }
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
