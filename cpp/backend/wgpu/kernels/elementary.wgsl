// Elementary functions of a Real. WGSL's own lose many digits, are undefined at the edges, and lack
// float64. The methods and the polynomials are those of backend/cpu/elementary.h.

const ZERO = Real(0);
const ONE = Real(1);

// Metal's compiler takes every float to be finite, and would drop a constant or a test that says
// otherwise. So in these four, the bits pass through opaque_bits().

fn infinity() -> Real {
  return real_from(opaque_bits(infinity_bits(REAL)));
}

fn nan() -> Real {
  return real_from(opaque_bits(nan_bits(REAL)));
}

fn is_nan(x: Real) -> bool {
  return are_nan_bits(opaque_bits(bits_of(x)), REAL);
}

fn is_finite(x: Real) -> bool {
  return is_below(opaque_bits(bits_of(x)) & ~sign_bit(REAL), infinity_bits(REAL));
}

// Flips the sign if `flip` is set, even that of a zero.
fn flip_sign(x: Real, flip: bool) -> Real {
  return real_from(bits_of(x) ^ select(U64(), sign_bit(REAL), flip));
}

// 2^n, for the exponents of normal numbers.
fn power_of_two(n: i32) -> Real {
  return real_from(shift_left(U64(u32(n + exponent_bias(REAL)), 0u), fraction_width(REAL)));
}

// Rounds toward zero. Without AVX-512, lavapipe's own functions leave the fraction on a float64
// past 2^24, and round its ties the wrong way.
fn whole_part(x: Real) -> Real {
  let width = fraction_width(REAL);
  let power = i32(shift_right(bits_of(x) & ~sign_bit(REAL), width).x) - exponent_bias(REAL);
  let kept = shift_left(ALL_ONES, width - u32(clamp(power, 0, i32(width))));
  return real_from(bits_of(x) & select(kept, sign_bit(REAL), power < 0));
}

// It is true of the infinities and NaN too.
fn is_whole(x: Real) -> bool {
  return all(bits_of(whole_part(x)) == bits_of(x));
}

fn is_odd(x: Real) -> bool {
  return is_whole(x) && !is_whole(x * 0.5);
}

// x itself, since the depth is small, but the compiler cannot know that. Drivers regroup sums as if
// they were exact, and this keeps a difference apart from the terms that are added to it later.
fn opaque(x: Real) -> Real {
  return real_from(opaque_bits(bits_of(x)));
}

// No compiler can know that the depth is small.
fn opaque_bits(bits: U64) -> U64 {
  return bits ^ U64(params.depth >> 16u, 0u);
}

fn opaque4(x: Real4) -> Real4 {
  return Real4(opaque(x.x), opaque(x.y), opaque(x.z), opaque(x.w));
}

// e^x as 2^power (1 + rest).
struct Exponential {
  power: i32,
  rest: Real,
}

fn split_exponential(x: Real) -> Exponential {
  let n = round(x * 1.44269504088896340736);
  let r = fma(n, -LN2_LOW, opaque(fma(n, -LN2_HIGH, x)));
  return Exponential(i32(n), fma(r * r, exp_polynomial(r), r));
}

fn scale_up(e: Exponential) -> Real {
  // Two factors reach the largest and smallest values, which one exponent field cannot.
  let first = power_of_two(e.power / 2);
  return fma(e.rest, first, first) * power_of_two(e.power - e.power / 2);
}

fn exponential(x: Real) -> Real {
  return select(scale_up(split_exponential(clamp(x, -EXP_LIMIT, EXP_LIMIT))), x, is_nan(x));
}

fn exponential4(x: Real4) -> Real4 {
  return Real4(exponential(x.x), exponential(x.y), exponential(x.z), exponential(x.w));
}

// A positive, finite number as 2^n (1 + f), with 1 + f between the square roots of 1/2 and 2.
struct Normalised {
  n: Real,
  f: Real,
}

fn normalise(x: Real) -> Normalised {
  let parts = decode(bits_of(x), REAL);
  let halved = i32(parts.mantissa.y > 0xb504f333u);
  let fraction = shift_right(parts.mantissa & ~TOP_BIT, 63u - fraction_width(REAL));
  return Normalised(Real(parts.exponent + halved), real_from(fraction | bits_of(power_of_two(-halved))) - 1);
}

// ln(1 + f) - f. That logarithm is 2 atanh(s), and 2s = f - sf.
fn log_correction(f: Real) -> Real {
  let s = f / (f + 2);
  return s * fma(s * s, log_polynomial(s * s), -f);
}

fn logarithm(x: Real) -> Real {
  if is_zero(bits_of(x) & ~sign_bit(REAL)) {
    return flip_sign(infinity(), true);
  }
  let negative = is_negative(bits_of(x), REAL);
  if negative || !is_finite(x) {
    return select(x, nan(), negative);
  }
  let parts = normalise(x);
  return fma(parts.n, LN2_HIGH, fma(parts.n, LN2_LOW, log_correction(parts.f)) + parts.f);
}

// weight / (1 + e^-x).
fn logistic(weight: Real, x: Real) -> Real {
  let e = exponential(-abs(x));
  return select(weight, weight * e, x < 0) / (e + 1);
}

fn relu(x: Real) -> Real {
  return select(x, ZERO, is_negative(bits_of(x), REAL) && !is_nan(x));
}

// x times the standard normal distribution function.
fn gelu(x: Real) -> Real {
  let a = min(abs(x), TAIL_END);
  var tail = ZERO;
  if REAL == FLOAT32 {
    tail = exponential(tail_polynomial(a) * 0.69314718055994530942);
  } else {
    let inverse = 1 / (a + TAIL_PIVOT);
    tail = tail_polynomial((a - TAIL_PIVOT) * inverse) * inverse * exponential(a * a * -0.5);
  }
  // Negative infinity times a tail of zero is NaN, as it is on the CPU.
  return select(x * select(1 - tail, tail, x < 0), nan(), !is_finite(x) && x < 0);
}

fn hyperbolic_tangent(x: Real) -> Real {
  // (e^2a - 1) / (e^2a + 1), with a numerator that keeps its digits near zero.
  let e = split_exponential(2 * min(abs(x), Real(20)));
  let scale = power_of_two(e.power);
  let numerator = select(fma(e.rest, scale, scale - 1), e.rest, e.power == 0);
  return flip_sign(numerator / (numerator + 2), is_negative(bits_of(x), REAL));
}
