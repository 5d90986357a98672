// Powers. WGSL's own is undefined for a negative base, and loses many digits.

// By repeated squaring, which wraps. A negative power is 0, unless the base is 1 or -1.
fn integer_power(x: integer, y: integer) -> integer {
  var result = U64(u32(!is_below_zero(y) || all(magnitude_of(x) == U64(1u, 0u))), 0u);
  var base = x;
  for (var left = select(y, y & U64(1u, 0u), is_below_zero(y)); !is_zero(left); left = shift_right(left, 1u)) {
    result = select(result, multiply64(result, base), (left.x & 1u) != 0u);
    base = multiply64(base, base);
  }
  return result;
}

// For a positive, finite x and a finite y. Its error grows with y.
fn positive_power(x: Real, y: Real) -> Real {
  // Multiplying gives a small whole power exactly, wherever a Real can hold it.
  if is_whole(y) && y >= 1 && y <= 64 {
    var result = ONE;
    var base = x;
    for (var left = u32(y); left != 0u; left /= 2u) {
      result = select(result, result * base, left % 2u == 1u);
      base = select(base, base * base, left > 1u);
    }
    return result;
  }
  // With x = 2^n (1 + f), the result is 2^(n y) e^(y ln(1 + f)). Past this limit, it is zero or
  // infinite unless x is 1.
  let parts = normalise(x);
  let limited = clamp(y, Real(-0x1p70), Real(0x1p70));
  // n times the upper half of y's digits is exact, and so is the whole number taken out of that.
  let upper = real_from(bits_of(limited) & shift_left(ALL_ONES, fraction_width(REAL) / 2u + 1u));
  let whole = round(parts.n * upper);
  let fraction = opaque(opaque(parts.n * upper) - whole) + parts.n * opaque(limited - upper);
  let rest = fma(limited, opaque(parts.f) + log_correction(parts.f), fraction * 0.69314718055994530942);
  let estimate = fma(whole, Real(0.69314718055994530942), rest);
  if abs(estimate) > EXP_LIMIT {
    return select(ZERO, infinity(), estimate > 0);
  }
  let e = split_exponential(rest);
  return scale_up(Exponential(e.power + i32(whole), e.rest));
}

// The edges are those of C's pow.
fn real_power(x: Real, y: Real) -> Real {
  let size = real_from(bits_of(x) & ~sign_bit(REAL));
  let is_one = all(bits_of(size) == bits_of(ONE));
  let negative = is_negative(bits_of(x), REAL);
  if is_zero(bits_of(y) & ~sign_bit(REAL)) || (is_one && !negative) {
    return ONE;
  }
  if is_nan(x) || is_nan(y) {
    return nan();
  }
  var result = ONE;
  if is_zero(bits_of(size)) || !is_finite(x) || !is_finite(y) {
    let grows = is_below(bits_of(ONE), bits_of(size)) != is_negative(bits_of(y), REAL);
    result = select(select(ZERO, infinity(), grows), ONE, is_one);
  } else if negative && !is_whole(y) {
    return nan();
  } else {
    result = positive_power(size, y);
  }
  return flip_sign(result, negative && is_odd(y));
}
