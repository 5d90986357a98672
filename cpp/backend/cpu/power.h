// Powers, of vectors of any arithmetic type.
#pragma once

#include "backend/cpu/elementary.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

// A number with twice V's digits: `low` is what `high` leaves out.
template <class V>
struct Double {
  V high;
  V low;
};

// a + b exactly, if a is zero or at least as large as b.
template <class V>
ANYDEVICE_INLINE Double<V> exact_sum(V a, V b) {
  const V sum = a + b;
  return {sum, b - (sum - a)};
}

template <class V>
ANYDEVICE_INLINE Double<V> exact_product(V a, V b) {
  const V product = a * b;
  return {product, mul_add(a, b, -product)};
}

// 2 / kFirst + 2z / (kFirst + 2) + 2z^2 / (kFirst + 4) + ..., to kTerms terms.
template <int kFirst, int kTerms, class V>
ANYDEVICE_INLINE V atanh_series(V z) {
  if constexpr (kTerms == 1) {
    return splat<V>(2.0 / kFirst);
  } else {
    return mul_add(z, atanh_series<kFirst + 2, kTerms - 1>(z), splat<V>(2.0 / kFirst));
  }
}

// s^3 (2/3 + 2s^2/5 + ...), which is 2 atanh(s) - 2s.
template <class V>
ANYDEVICE_INLINE Double<V> atanh_tail(V s) {
  if constexpr (kSame<Lane<V>, float>) {
    // It is at most a hundredth of the logarithm, which leaves enough digits for a float's range.
    return {s * s * s * atanh_series<3, 6>(s * s), splat<V>(-0.0)};
  } else {
    constexpr double kTwoThirdsLow = 0x1.5555555555555p-55;
    const Double<V> square = exact_product(s, s);
    const Double<V> cube = exact_product(square.high, s);
    const Double<V> factor =
        exact_sum(splat<V>(2.0 / 3), square.high * atanh_series<5, 11>(square.high));
    const Double<V> tail = exact_product(cube.high, factor.high);
    const V low = mul_add(cube.high, factor.low + kTwoThirdsLow, tail.low);
    return {tail.high, mul_add(mul_add(square.low, s, cube.low), factor.high, low)};
  }
}

// The logarithm of a positive, finite x. A power multiplies its error by up to the largest
// exponent, so it needs more digits than V has.
template <class V>
ANYDEVICE_INLINE Double<V> precise_log(V x) {
  using F = Format<Lane<V>>;
  const auto [n, f] = Normalised<V>(x);
  // ln(1 + f) = 2 atanh(s), where s = f / (2 + f).
  const V inverse = 1 / (f + 2);
  const V s = f * inverse;
  const V s_low = mul_add(-s, f, mul_add(s, splat<V>(-2), f)) * inverse;
  const Double<V> tail = atanh_tail(s);
  // The slope of 2 atanh is about 2 + 2s^2.
  const V slope = mul_add(s * s, splat<V>(2), splat<V>(2));
  const V low = mul_add(s_low, slope, mul_add(n, splat<V>(F::kLn2Low), tail.low));
  const Double<V> of_f = exact_sum(s + s, tail.high);
  const Double<V> sum = exact_sum(n * F::kLn2High, of_f.high);
  return exact_sum(sum.high, sum.low + (of_f.low + low));
}

// x^y for a finite y, from the logarithm of x. Its error before the last rounding is so small that
// a whole power which V can hold is exact.
template <class V>
ANYDEVICE_INLINE V power_from_log(Double<V> logarithm, V y) {
  using F = Format<Lane<V>>;
  const Double<V> product = exact_product(logarithm.high, y);
  const V limit = splat<V>(F::kSingle ? 104 : 746);
  const V high = min_or_second(limit, max_or_second(-limit, product.high));
  const V low = high == product.high ? mul_add(logarithm.low, y, product.low) : V{};
  // The result is 2^n e^r.
  const V rounded = mul_add(high, splat<V>(F::kLog2E), splat<V>(F::kRounder));
  const V n = rounded - F::kRounder;
  const Double<V> r =
      exact_sum(mul_add(n, splat<V>(-F::kLn2High), high), mul_add(n, splat<V>(-F::kLn2Low), low));
  const Double<V> start = exact_sum(splat<V>(1), r.high);
  const V rest = mul_add(r.high * r.high, polynomial(r.high, Polynomials<Lane<V>>::kExp),
                         mul_add(r.low, start.high, start.low));
#ifdef __AVX512F__
  if constexpr (F::kSingle) return _mm512_scalef_ps(start.high + rest, n);
#endif
  const PowerOfTwo<V> scale(rounded);
  return (start.high + rest) * scale.first * scale.second;
}

// The C library's power in the lanes where `wanted` is set, and `others` in the rest.
template <class V>
__attribute__((noinline)) V library_power(V x, V y, Signed<V> wanted, V others) {
  for (int lane = 0; lane < kLanesOf<V>; ++lane) {
    if (wanted[lane] != 0) others[lane] = static_cast<Lane<V>>(system::power(x[lane], y[lane]));
  }
  return others;
}

// x^y, given the power of |x|, where x is not positive or either is not finite.
template <class V>
__attribute__((noinline)) V power_at_edges(V x, V y, V result) {
  using T = Lane<V>;
  const auto finite = (absolute(x) < kInfinity<T>)&(absolute(y) < kInfinity<T>);
  result = x == 0 ? (y > 0 ? V{} : (y < 0 ? splat<V>(kInfinity<T>) : splat<V>(1))) : result;
  const auto whole = round_lanes<Rounding::Down>(y) == y;
  const auto odd = whole & (round_lanes<Rounding::Down>(y * T{0.5}) * 2 != y);
  result = odd ? with_sign(result, x) : result;
  result = (x < 0) & ~whole ? splat<V>(std::numeric_limits<T>::quiet_NaN()) : result;
  return any(~finite) ? library_power(x, y, ~finite, result) : result;
}

// The vectors that float_powers() takes at once.
inline constexpr int64_t kPowerVectors = 16;

// Raises each x to its y, in place. Each step of a power waits for the one before, so its two
// halves have a loop each, in which the processor can overlap several vectors.
template <class V>
__attribute__((noinline)) void float_powers(V* x, const V* y, int64_t count) {
  using T = Lane<V>;
  if (!kHasFma) {
    for (int64_t i = 0; i < count; ++i) x[i] = library_power(x[i], y[i], V{} == V{}, V{});
    return;
  }
  Double<V> logarithms[kPowerVectors];
  for (int64_t i = 0; i < count; ++i) logarithms[i] = precise_log(absolute(x[i]));
  for (int64_t i = 0; i < count; ++i) {
    const V result = power_from_log(logarithms[i], y[i]);
    const auto ordinary = (x[i] > 0) & (x[i] + absolute(y[i]) < kInfinity<T>);
    x[i] = any(~ordinary) ? power_at_edges(x[i], y[i], result) : result;
  }
}

// By repeated squaring, which wraps. A negative power is 0, unless the base is 1 or -1.
template <class V>
ANYDEVICE_INLINE V integer_power(V x, V y) {
  using U = Unsigned<V>;
  U base = bits(x);
  U left = y < 0 ? bits(y) & 1 : bits(y);
  U result = ((y < 0) & (absolute(x) != 1)) ? U{} : splat<U>(1);
  while (true) {
    result = (left & 1) != 0 ? result * base : result;
    left >>= 1;
    if (!any(left != 0)) return bit_cast<V>(result);
    base *= base;
  }
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
