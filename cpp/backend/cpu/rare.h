// The rarer elementary functions, on float and double vectors.
#pragma once

#include "backend/cpu/elementary.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

inline constexpr double kLn2 = 0.69314718055994530942;
// Below this size, each function whose slope at zero is one gives its argument.
inline constexpr double kTiny = 0x1p-60;

template <class V>
ANYDEVICE_INLINE V not_a_number() {
  return splat<V>(std::numeric_limits<Lane<V>>::quiet_NaN());
}

template <class V>
ANYDEVICE_INLINE V unless_tiny(V x, V result) {
  return absolute(x) < Lane<V>{kTiny} ? x : result;
}

// (e^x - 1) / 4, which is finite wherever a hyperbolic sine is.
template <class V>
ANYDEVICE_INLINE V quarter_expm1(V x) {
  using F = Format<Lane<V>>;
  const V limit = splat<V>(F::kSingle ? 89.5 : 710.6);
  const Exponential<V> e(min_or_second(limit, max_or_second(splat<V>(-60), x)));
  const V scale = bit_cast<V>((bits(e.rounded) + (F::kBias - 2)) << F::kFraction);
  return mul_add(e.rest, scale, scale - Lane<V>{0.25});
}

template <class V>
ANYDEVICE_INLINE V log1p(V x) {
  // The second term is for what the sum has rounded off.
  const V sum = 1 + x;
  const V lost = (x - (sum - 1)) / sum;
  return unless_tiny(x, log(sum) + (lost == lost ? lost : V{}));
}

template <class V>
ANYDEVICE_INLINE V log2(V x) {
  const auto [n, f] = Normalised<V>(x);
  const V s = f / (f + 2);
  const V z = s * s;
  const V correction = s * mul_add(z, polynomial(z, Polynomials<Lane<V>>::kLog), -f);
  const V factor = splat<V>(Format<Lane<V>>::kLog2E);
  return with_edges_of_log(x, mul_add(f, factor, correction * factor) + n);
}

template <class V>
ANYDEVICE_INLINE V log10(V x) {
  using T = Lane<V>;
  const V result = log(x) * static_cast<T>(0.43429448190325182765);
  // A power of ten gives a whole number.
  const V whole = round_lanes<Rounding::Nearest>(result);
  return absolute(result - whole) <= absolute(whole) * std::numeric_limits<T>::epsilon() ? whole
                                                                                         : result;
}

// log(1 + x + the root that `root` gives), where that root is near x if x is large.
template <class V>
ANYDEVICE_INLINE V log_with_root(V x, V root) {
  const auto is_large = x > Lane<V>{0x1p60};
  return log1p(is_large ? x : x + root) + (is_large ? splat<V>(kLn2) : V{});
}

// The angle of the point (x, y).
template <class V>
ANYDEVICE_INLINE V atan2(V y, V x) {
  using T = Lane<V>;
  constexpr T kEighth = 0.78539816339744830962;
  constexpr T kEighthLow = Format<T>::kSingle ? -2.1855695e-08 : 3.061616997868383e-17;
  const auto is_steep = absolute(y) > absolute(x);
  const V larger = is_steep ? absolute(y) : absolute(x);
  // Halving keeps a sum finite.
  const V scale = larger > T{0x1p100} ? splat<V>(0.5) : splat<V>(1);
  const V high = larger * scale;
  const V low = (is_steep ? absolute(x) : absolute(y)) * scale;
  // Past a sixteenth of a turn, the angle is measured from the diagonal.
  const auto from_diagonal =
      (low * static_cast<T>(2.41421356237309505) > high) | (low == kInfinity<T>);
  const V ratio = (from_diagonal ? low - high : low) / (from_diagonal ? low + high : high);
  const V t = low == high ? V{} : ratio;
  V rest = mul_add(t * t * t, polynomial(t * t, Polynomials<T>::kAtan), t);
  V eighths = from_diagonal ? splat<V>(1) : V{};
  eighths = is_steep ? 2 - eighths : eighths;
  const auto is_behind = Signed<V>(x) < 0;
  eighths = is_behind ? 4 - eighths : eighths;
  rest = (is_steep ^ is_behind) ? -rest : rest;
  return with_sign(
      mul_add(eighths, splat<V>(kEighth), mul_add(eighths, splat<V>(kEighthLow), rest)), y);
}

template <class V>
ANYDEVICE_INLINE V hypot(V a, V b) {
  using T = Lane<V>;
  constexpr T kLarge = Format<T>::kSingle ? 0x1p50 : 0x1p500;
  constexpr T kFactor = Format<T>::kSingle ? 0x1p90 : 0x1p600;
  const V larger = max_or_second(absolute(a), absolute(b));
  const auto between = [&](T for_large, T for_small) {
    return larger > kLarge ? splat<V>(for_large)
                           : (larger < 1 / kLarge ? splat<V>(for_small) : splat<V>(1));
  };
  const V x = a * between(1 / kFactor, kFactor);
  const V y = b * between(1 / kFactor, kFactor);
  const V root = square_root(mul_add(x, x, y * y)) * between(kFactor, 1 / kFactor);
  const auto is_infinite = (absolute(a) == kInfinity<T>) | (absolute(b) == kInfinity<T>);
  return is_infinite ? splat<V>(kInfinity<T>) : root;
}

template <class V>
ANYDEVICE_INLINE V next_after(V from, V to) {
  const auto grows = (from < to) == (from > 0);
  const V moved = bit_cast<V>(grows ? bits(from) + 1 : bits(from) - 1);
  const V least = with_sign(splat<V>(std::numeric_limits<Lane<V>>::denorm_min()), to);
  const V result = from == to ? to : (from == 0 ? least : moved);
  return ((from != from) | (to != to)) ? not_a_number<V>() : result;
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
