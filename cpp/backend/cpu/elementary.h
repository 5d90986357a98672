// Elementary functions on float and double vectors. docs/ops.md states their accuracy.
#pragma once

#include "backend/cpu/simd.h"
#include "ops/polynomials.h"
#include "runtime/system_math.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

template <class T>
struct Format {
  static constexpr bool kSingle = kSame<T, float>;
  static constexpr int kFraction = kSingle ? 23 : 52;
  static constexpr int kBias = kSingle ? 127 : 1023;
  // Adding this rounds to an integer, and leaves that integer in the low bits.
  static constexpr T kRounder = kSingle ? 0x1.8p23 : 0x1.8p52;
  static constexpr T kLog2E = 1.44269504088896340736;
  // ln 2 in two parts; the first is short enough to be multiplied by any exponent exactly.
  static constexpr T kLn2High = kSingle ? 0x1.62ep-1 : 0x1.62e42fep-1;
  static constexpr T kLn2Low = kSingle ? 3.1946184945309417e-5 : 1.8206359985041462e-9;
};

template <class V, size_t N>
ANYDEVICE_INLINE V polynomial(V x, const Lane<V> (&coefficients)[N]) {
  V sum = splat<V>(coefficients[0]);
#pragma GCC unroll 32
  for (size_t i = 1; i < N; ++i) sum = mul_add(sum, x, splat<V>(coefficients[i]));
  return sum;
}

// As polynomial(), with the even and the odd powers in chains of their own, which halves the wait.
template <class V, size_t N>
ANYDEVICE_INLINE V polynomial_by_halves(V x, const Lane<V> (&coefficients)[N]) {
  static_assert(N % 2 == 1);
  const V square = x * x;
  V sums[2] = {splat<V>(coefficients[0]), splat<V>(coefficients[1])};
#pragma GCC unroll 32
  for (size_t i = 2; i < N; ++i)
    sums[i % 2] = mul_add(sums[i % 2], square, splat<V>(coefficients[i]));
  return mul_add(sums[1], x, sums[0]);
}

template <class V>
ANYDEVICE_INLINE V absolute(V x) {
  if constexpr (kIsFloat<Lane<V>>) {
    return bit_cast<V>(bits(x) & ~bits(splat<V>(-0.0)));
  } else {
    return x < 0 ? bit_cast<V>(-bits(x)) : x;
  }
}

// The magnitude of `size`, with the sign of `sign`.
template <class V>
ANYDEVICE_INLINE V with_sign(V size, V sign) {
  return bit_cast<V>(bits(absolute(size)) | (bits(sign) & bits(splat<V>(-0.0))));
}

enum class Rounding : uint8_t { Nearest, Down, Up, TowardZero };

// To a whole number, with ties to even. A result of zero keeps the sign of x.
template <Rounding kRounding, class V>
ANYDEVICE_INLINE V round_lanes(V x) {
  // x86 numbers the ways of rounding as we do.
  [[maybe_unused]] constexpr int kMode = static_cast<int>(kRounding) | 8;
  if constexpr (!kIsFloat<Lane<V>>) {
    return x;
#if defined(__AVX512F__)
  } else if constexpr (kSame<V, Vec<float>>) {
    return _mm512_roundscale_ps(x, kMode);
  } else if constexpr (kSame<V, Vec<double>>) {
    return _mm512_roundscale_pd(x, kMode);
#elif defined(__AVX2__)
  } else if constexpr (kSame<V, Vec<float>>) {
    return _mm256_round_ps(x, kMode);
  } else if constexpr (kSame<V, Vec<double>>) {
    return _mm256_round_pd(x, kMode);
#endif
  } else {
    // From this size on, every number is whole.
    constexpr auto kWhole = static_cast<Lane<V>>(uint64_t{1} << Format<Lane<V>>::kFraction);
    V whole = absolute(x) < kWhole ? with_sign(absolute(x) + kWhole - kWhole, x) : x;
    if (kRounding == Rounding::Down) whole = whole > x ? whole - 1 : whole;
    if (kRounding == Rounding::Up) whole = whole < x ? whole + 1 : whole;
    if (kRounding == Rounding::TowardZero)
      whole = absolute(whole) > absolute(x) ? absolute(whole) - 1 : whole;
    return with_sign(whole, x);
  }
}

// These two give NaN where either side is NaN.
template <class V>
ANYDEVICE_INLINE V maximum(V a, V b) {
  return bit_cast<V>(bits(max_or_second(a, b)) | bits(a != a));
}

template <class V>
ANYDEVICE_INLINE V minimum(V a, V b) {
  return bit_cast<V>(bits(min_or_second(a, b)) | bits(a != a));
}

// e^x as 2^n (1 + rest).
template <class V>
struct Exponential {
  using F = Format<Lane<V>>;
  V rounded;  // n + kRounder
  V rest;

  ANYDEVICE_INLINE explicit Exponential(V x)
      : rounded(mul_add(x, splat<V>(F::kLog2E), splat<V>(F::kRounder))) {
    const V n = rounded - F::kRounder;
    const V r = mul_add(n, splat<V>(-F::kLn2Low), mul_add(n, splat<V>(-F::kLn2High), x));
    rest = mul_add(r * r, polynomial(r, Polynomials<Lane<V>>::kExp), r);
  }

  // 2^n, for n from -kBias, which gives zero, to kBias + 1, which gives infinity.
  ANYDEVICE_INLINE V scale() const {
    return bit_cast<V>((bits(rounded) + F::kBias) << F::kFraction);
  }
};

// 2^n as two factors, which reach the subnormals and the largest values as one exponent field
// cannot.
template <class V>
struct PowerOfTwo {
  using F = Format<Lane<V>>;
  V first;
  V second;

  // From n + kRounder.
  ANYDEVICE_INLINE explicit PowerOfTwo(V rounded) {
    const auto twice_biased = bits(rounded) - bits(splat<V>(F::kRounder)) + 2 * F::kBias;
    const auto half = twice_biased >> 1;
    first = bit_cast<V>(half << F::kFraction);
    second = bit_cast<V>((twice_biased - half) << F::kFraction);
  }
};

template <class V>
ANYDEVICE_INLINE V exp(V x) {
  using F = Format<Lane<V>>;
  const V limit = splat<V>(F::kSingle ? 104 : 746);
  const Exponential<V> e(min_or_second(limit, max_or_second(-limit, x)));
  const PowerOfTwo<V> scale(e.rounded);
  return mul_add(e.rest, scale.first, scale.first) * scale.second;
}

// e^x for x <= 0, with zero in place of most subnormal results.
template <class V>
ANYDEVICE_INLINE V exp_nonpositive(V x) {
  const Exponential<V> e(max_or_second(splat<V>(Format<Lane<V>>::kSingle ? -88 : -709), x));
  return mul_add(e.rest, e.scale(), e.scale());
}

// A positive, finite x as 2^n (1 + f), with 1 + f between the square roots of 1/2 and 2.
template <class V>
struct Normalised {
  V n;
  V f;

  ANYDEVICE_INLINE explicit Normalised(V x) {
    using T = Lane<V>;
    using F = Format<T>;
#ifdef __AVX512F__
    if constexpr (F::kSingle) {
      const V mantissa = _mm512_getmant_ps(x, _MM_MANT_NORM_1_2, _MM_MANT_SIGN_zero);
      const auto halved = mantissa > T{1.41421356237309505};
      f = mul_add(mantissa, halved ? splat<V>(0.5) : splat<V>(1), splat<V>(-1));
      n = _mm512_getexp_ps(x);
      n = halved ? n + 1 : n;
      return;
    }
#endif
    constexpr T kSmallestNormal = std::numeric_limits<T>::min();
    const auto subnormal = x < kSmallestNormal;
    const V normal = subnormal ? x * T{0x1p60} : x;
    const auto one = bits(splat<V>(1));
    const auto field = (bits(normal) + (one - bits(splat<V>(0.70710678118654752)))) >> F::kFraction;
    f = bit_cast<V>(bits(normal) - (field << F::kFraction) + one) - 1;
    const V offset = splat<V>(F::kRounder + F::kBias);
    n = bit_cast<V>(field + bits(splat<V>(F::kRounder))) - (subnormal ? offset + 60 : offset);
  }
};

// The logarithm of x, given a result that is right if x is positive and finite.
template <class V>
ANYDEVICE_INLINE V with_edges_of_log(V x, V result) {
  using T = Lane<V>;
  constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();
  const V at_edge = x == 0 ? splat<V>(-kInfinity<T>) : (x < 0 ? splat<V>(kNaN) : x);
  return ((x > 0) & (x < kInfinity<T>)) ? result : at_edge;
}

template <class V>
ANYDEVICE_INLINE V log(V x) {
  using T = Lane<V>;
  using F = Format<T>;
  const auto [n, f] = Normalised<V>(x);
  // ln(1 + f) = 2 atanh(s), and 2s = f - sf.
  const V s = f / (f + 2);
  const V z = s * s;
  const V correction = mul_add(z, polynomial(z, Polynomials<T>::kLog), -f);
  return with_edges_of_log(
      x, mul_add(n, splat<V>(F::kLn2High), mul_add(s, correction, n * F::kLn2Low) + f));
}

template <class V>
ANYDEVICE_INLINE V tanh(V x) {
  // (e^2a - 1) / (e^2a + 1), with a numerator that keeps its digits near zero.
  const V a = min_or_second(splat<V>(20), absolute(x));
  const Exponential<V> e(a + a);
  const V numerator = mul_add(e.rest, e.scale(), e.scale() - 1);
  return with_sign(numerator / (numerator + 2), x);
}

// The C library's sine or cosine in the lanes where `wanted` is set, and `others` in the rest.
template <bool kCosine, class V>
__attribute__((noinline)) V library_sine_or_cosine(V x, Signed<V> wanted, V others) {
  for (int lane = 0; lane < kLanesOf<V>; ++lane) {
    if (wanted[lane] == 0) continue;
    others[lane] = static_cast<Lane<V>>(kCosine ? system::cosine(x[lane]) : system::sine(x[lane]));
  }
  return others;
}

// The Taylor series 1 / kFirst! - z / (kFirst + 2)! + z^2 / (kFirst + 4)! - ..., to kTerms terms.
template <int kFirst, int kTerms, class V>
ANYDEVICE_INLINE V taylor_series(V z) {
  constexpr Lane<V> kCoefficient = [] {
    double factorial = 1;
    for (int factor = 2; factor <= kFirst; ++factor) factorial *= factor;
    return static_cast<Lane<V>>(1 / factorial);
  }();
  if constexpr (kTerms == 1) {
    return splat<V>(kCoefficient);
  } else {
    return mul_add(-z, taylor_series<kFirst + 2, kTerms - 1>(z), splat<V>(kCoefficient));
  }
}

template <bool kCosine, class V>
ANYDEVICE_INLINE V sine_or_cosine(V x) {
  using T = Lane<V>;
  using F = Format<T>;
  if (!kHasFma) return library_sine_or_cosine<kCosine>(x, V{} == V{}, x);
  // |x| = n pi / 2 + r, with |r| up to pi / 4. pi / 2 is taken as the sum of three numbers.
  constexpr T kHigh = F::kSingle ? 0x1.921fb6p0 : 0x1.921fb54442d18p0;
  constexpr T kMiddle = F::kSingle ? -0x1.777a5cp-25 : 0x1.1a62633145c07p-54;
  constexpr T kLow = F::kSingle ? -0x1.ee59dap-50 : -0x1.f1976b7ed8fbcp-110;
  const V a = absolute(x);
  const V rounded = mul_add(a, splat<V>(0.63661977236758134308), splat<V>(F::kRounder));
  const V n = F::kRounder - rounded;  // Negated
  const V r =
      mul_add(n, splat<V>(kLow), mul_add(n, splat<V>(kMiddle), mul_add(n, splat<V>(kHigh), a)));
  const V z = r * r;
  constexpr int kTerms = F::kSingle ? 5 : 8;
  const V sine = mul_add(-z * r, taylor_series<3, kTerms>(z), r);
  const V cosine = mul_add(-z, taylor_series<2, kTerms>(z), splat<V>(1));

  // Each quarter turn changes the sine to the cosine, and each half turn changes the sign.
  const auto quarters = bits(rounded) + (kCosine ? 1 : 0);
  const auto sign = (quarters << (8 * sizeof(T) - 2)) ^ (kCosine ? Unsigned<V>{} : bits(x));
  const V result =
      bit_cast<V>(bits((quarters & 1) != 0 ? cosine : sine) ^ (sign & bits(splat<V>(-0.0))));
  // Past this, three numbers no longer hold enough of pi.
  const auto large = a > T{F::kSingle ? 0x1p20 : 0x1p30};
  return any(large) ? library_sine_or_cosine<kCosine>(x, large, result) : result;
}

// weight / (1 + e^-x).
template <class V>
ANYDEVICE_INLINE V logistic(V weight, V x) {
  const V e = exp_nonpositive(-absolute(x));
  return (x < 0 ? weight * e : weight) / (e + 1);
}

// The standard normal distribution function, (1 + erf(x / sqrt 2)) / 2.
template <class V>
ANYDEVICE_INLINE V normal_cdf(V x) {
  using P = Polynomials<Lane<V>>;
  const V a = min_or_second(splat<V>(P::kTailEnd), absolute(x));
  V tail;
  if constexpr (kSame<Lane<V>, float>) {
    using F = Format<float>;
    const V power = max_or_second(splat<V>(-F::kBias), polynomial_by_halves(a, P::kTail));
    const V rounded = power + (F::kRounder + F::kBias);
    const V fraction = power - (rounded - (F::kRounder + F::kBias));
    tail = polynomial_by_halves(fraction, P::kExp2) * bit_cast<V>(bits(rounded) << F::kFraction);
  } else {
    const V inverse = 1 / (a + P::kPivot);
    tail =
        polynomial((a - P::kPivot) * inverse, P::kTail) * inverse * exp_nonpositive(a * a * -0.5);
  }
  return x < 0 ? tail : 1 - tail;
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
