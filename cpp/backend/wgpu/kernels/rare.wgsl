// The rare unary and binary functions. The methods are those of backend/cpu/rare.h, and no unary one
// gets a NaN.

const LN2 = Real(0.69314718055994530942);

fn magnitude(x: Real) -> Real {
  return real_from(bits_of(x) & ~sign_bit(REAL));
}

fn with_sign_of(x: Real, size: Real) -> Real {
  return flip_sign(magnitude(size), is_negative(bits_of(x), REAL));
}

fn unless_tiny(x: Real, result: Real) -> Real {
  return select(result, x, abs(x) < 0x1p-60);
}

// (e^x - 1) / 4, which is finite wherever a hyperbolic sine is.
fn quarter_expm1(x: Real) -> Real {
  let e = split_exponential(clamp(x, Real(-60), select(Real(710.6), Real(89.5), REAL == FLOAT32)));
  let scale = power_of_two(e.power - 2);
  return fma(e.rest, scale, opaque(scale - 0.25));
}

fn log_of_one_plus(x: Real) -> Real {
  // The second term is for what the sum has rounded off.
  let sum = opaque(1 + x);
  let lost = select(opaque(x - opaque(sum - 1)) / sum, ZERO, sum <= 0 || !is_finite(x));
  return unless_tiny(x, opaque(logarithm(sum)) + lost);
}

// log(1 + x + root), where the root is near x if x is large.
fn log_with_root(x: Real, root: Real) -> Real {
  return log_of_one_plus(select(x + root, x, x > 0x1p60)) + select(ZERO, LN2, x > 0x1p60);
}

// Two finite magnitudes over the power of two that puts the larger between 1 and 2.
struct Scaled {
  sizes: vec2<Real>,
  power: i32,
}

fn over_power(x: Decoded, power: i32) -> Real {
  if is_zero(x.mantissa) || x.exponent - power <= -exponent_bias(REAL) {
    return ZERO;
  }
  let fraction = shift_right(x.mantissa & ~TOP_BIT, 63u - fraction_width(REAL));
  return real_from(fraction | bits_of(power_of_two(x.exponent - power)));
}

// It works on the bits, which keep subnormals.
fn scaled(a: Real, b: Real) -> Scaled {
  let first = decode(bits_of(a), REAL);
  let second = decode(bits_of(b), REAL);
  let power = max(first.exponent, second.exponent);
  return Scaled(vec2(over_power(first, power), over_power(second, power)), power);
}

fn real_Atan2(y: real, x: real) -> real {
  if is_nan(x) || is_nan(y) {
    return nan();
  }
  let is_infinite = vec2(!is_finite(y), !is_finite(x));
  let sizes = select(scaled(y, x).sizes, vec2<Real>(is_infinite), any(is_infinite));
  let is_steep = sizes.x > sizes.y;
  let high = max(max(sizes.x, sizes.y), ONE);
  let low = min(sizes.x, sizes.y);
  // Past a sixteenth of a turn, the angle is measured from the diagonal.
  let from_diagonal = low * 2.41421356237309505 > high;
  let t = select(low, low - high, from_diagonal) / select(high, low + high, from_diagonal);
  let rest = opaque(fma(t * t * t, atan_polynomial(t * t), t));
  let is_behind = is_negative(bits_of(x), REAL);
  var eighths = select(Real(from_diagonal), 2 - Real(from_diagonal), is_steep);
  eighths = select(eighths, 4 - eighths, is_behind);
  return with_sign_of(y, fma(eighths, Real(0.78539816339744830962), flip_sign(rest, is_steep != is_behind)));
}

fn real_Hypot(a: real, b: real) -> real {
  if !is_finite(a) || !is_finite(b) {
    return select(nan(), infinity(), !(is_finite(a) || is_nan(a)) || !(is_finite(b) || is_nan(b)));
  }
  let both = scaled(a, b);
  let root = sqrt(fma(both.sizes.x, both.sizes.x, both.sizes.y * both.sizes.y));
  return opaque(root * power_of_two(both.power / 2)) * power_of_two(both.power - both.power / 2);
}

fn real_LogAddExp(a: real, b: real) -> real {
  if is_nan(a) || is_nan(b) {
    return nan();
  }
  // Two equal infinities have no difference.
  let difference = select(a - b, ZERO, all(bits_of(a) == bits_of(b)));
  return max(a, b) + log_of_one_plus(exponential(-abs(difference)));
}

fn real_NextAfter(a: real, b: real) -> real {
  let start = sort_key(bits_of(a), REAL);
  let end = sort_key(bits_of(b), REAL);
  if is_nan(a) || is_nan(b) || all(start == end) {
    return select(b, a, is_nan(a));
  }
  if is_zero(bits_of(magnitude(a))) {
    return with_sign_of(b, real_from(U64(1u, 0u)));
  }
  let grows = is_below(start, end) != is_negative(bits_of(a), REAL);
  return real_from(add64(bits_of(a), select(ALL_ONES, U64(1u, 0u), grows)));
}

fn real_Expm1(x: real) -> real {
  return unless_tiny(x, 4 * opaque(quarter_expm1(x)));
}

fn real_Log1p(x: real) -> real {
  return log_of_one_plus(x);
}

fn real_Log2(x: real) -> real {
  if !is_finite(logarithm(x)) {
    return logarithm(x);
  }
  let parts = normalise(x);
  return opaque((parts.f + log_correction(parts.f)) * 1.44269504088896340736) + parts.n;
}

fn real_Log10(x: real) -> real {
  let result = logarithm(x) * 0.43429448190325182765;
  // A power of ten gives a whole number.
  let whole = whole_part(result + with_sign_of(result, Real(0.5)));
  let slack = abs(whole) * power_of_two(-i32(fraction_width(REAL)));
  return select(result, whole, is_finite(result) && abs(result - whole) <= slack);
}

fn real_Tan(x: real) -> real {
  if !is_finite(x) {
    return nan();
  }
  let angle = angle_of_magnitude(x);
  return unless_tiny(x, flip_sign(sine_of_angle(angle, 0u) / sine_of_angle(angle, 1u), is_negative(bits_of(x), REAL)));
}

fn real_Asin(x: real) -> real {
  return select(unless_tiny(x, real_Atan2(x, sqrt(opaque(1 - x) * opaque(1 + x)))), nan(), abs(x) > 1);
}

fn real_Acos(x: real) -> real {
  return select(real_Atan2(sqrt(opaque(1 - x) * opaque(1 + x)), x), nan(), abs(x) > 1);
}

fn real_Atan(x: real) -> real {
  return unless_tiny(x, real_Atan2(x, ONE));
}

fn real_Sinh(x: real) -> real {
  let q = opaque(quarter_expm1(abs(x)));
  return unless_tiny(x, with_sign_of(x, 2 * q + 0.5 * (q / (q + 0.25))));
}

fn real_Cosh(x: real) -> real {
  let quarter = opaque(quarter_expm1(abs(x))) + 0.25;
  return 2 * quarter + 0.125 / quarter;
}

fn real_Asinh(x: real) -> real {
  return unless_tiny(x, with_sign_of(x, log_with_root(abs(x), x * x / (1 + sqrt(fma(x, x, ONE))))));
}

fn real_Acosh(x: real) -> real {
  return select(log_with_root(opaque(x - 1), sqrt(opaque(x - 1) * opaque(x + 1))), nan(), x < 1);
}

fn real_Atanh(x: real) -> real {
  if abs(x) >= 1 {
    return select(nan(), with_sign_of(x, infinity()), abs(x) == 1);
  }
  return unless_tiny(x, with_sign_of(x, 0.5 * log_of_one_plus(2 * abs(x) / opaque(1 - abs(x)))));
}
