// Division that rounds down. It agrees with ops/division.h.

struct Division {
  quotient: U64,
  remainder: U64,
}

// Long division of `a` times 2^shift by `b`, one bit of the shift at a time. `a` is below twice `b`,
// and `b` below 2^63. Only the quotient's low bits are kept.
fn divide_shifted(a: U64, b: U64, shift: i32) -> Division {
  var result = Division(U64(), a);
  for (var left = shift; left >= 0; left--) {
    let fits = !is_below(result.remainder, b);
    result.quotient = shift_left(result.quotient, 1u) | U64(u32(fits), 0u);
    result.remainder = select(result.remainder, add64(result.remainder, negate64(b)), fits);
    result.remainder = shift_left(result.remainder, u32(left > 0));
  }
  return result;
}

// `b` is not zero.
fn divide_unsigned(a: U64, b: U64) -> Division {
  if (a.y | b.y) == 0u {
    return Division(U64(a.x / b.x, 0u), U64(a.x % b.x, 0u));
  }
  var result = Division(U64(), a);
  for (var shift = i32(leading_zeros(b)) - i32(leading_zeros(a)); shift >= 0; shift--) {
    let multiple = shift_left(b, u32(shift));
    let fits = !is_below(result.remainder, multiple);
    result.quotient = shift_left(result.quotient, 1u) | U64(u32(fits), 0u);
    result.remainder = select(result.remainder, add64(result.remainder, negate64(multiple)), fits);
  }
  return result;
}

fn divide_integers(a: integer, b: integer) -> Division {
  if is_zero(b) {
    return Division();
  }
  var result = divide_unsigned(magnitude_of(a), magnitude_of(b));
  result.remainder = select(result.remainder, negate64(result.remainder), is_below_zero(a));
  if is_below_zero(a) != is_below_zero(b) {
    let exact = is_zero(result.remainder);
    result.quotient = select(~result.quotient, negate64(result.quotient), exact);
    result.remainder = select(add64(result.remainder, b), U64(), exact);
  }
  return result;
}

fn real_of_whole(x: U64) -> Real {
  return Real(x.y) * 4294967296.0 + Real(x.x);
}

// The quotient and the remainder. WGSL's own % loses the digits of a large quotient's remainder.
fn divide_reals(a: Real, b: Real) -> vec2<Real> {
  let top = decode(bits_of(a), REAL);
  let bottom = decode(bits_of(b), REAL);
  let negative = top.negative != bottom.negative;
  if !top.finite || bottom.nan || is_zero(bottom.mantissa) {
    let infinite = is_zero(bottom.mantissa) && !top.nan && !is_zero(top.mantissa);
    return vec2(select(nan(), flip_sign(infinity(), negative), infinite), nan());
  }
  // These two are magnitudes.
  var quotient = ZERO;
  var rest = flip_sign(a, top.negative);
  let shift = top.exponent - bottom.exponent;
  if bottom.finite && shift >= 0 && !is_zero(top.mantissa) {
    let unused = 63u - fraction_width(REAL);
    let whole = divide_shifted(shift_right(top.mantissa, unused), shift_right(bottom.mantissa, unused), shift);
    quotient = select(real_of_whole(whole.quotient), abs(a / b), shift > 62);
    var scaled = decode(whole.remainder, INT64);
    scaled.exponent += bottom.exponent - i32(fraction_width(REAL));
    rest = real_from(to_float(scaled, REAL));
  }
  if negative && !is_zero(bits_of(rest)) {
    quotient += 1;
    rest = select(infinity(), abs(b) - rest, bottom.finite);
  }
  return vec2(flip_sign(quotient, negative), flip_sign(rest, bottom.negative));
}
