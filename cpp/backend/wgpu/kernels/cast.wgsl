// From a decoded value to the bits of any dtype.

// Rounds to the nearest, with ties to even.
fn to_float(x: Decoded, dtype: u32) -> U64 {
  let fraction = fraction_width(dtype);
  let lowest = 1 - exponent_bias(dtype);
  let exponent = max(x.exponent, lowest);
  let dropped = 63u - fraction + u32(exponent - x.exponent);
  let kept = shift_right(x.mantissa, dropped);
  // If more than 64 bits are dropped this count wraps, and the rest is rightly taken as below half.
  let rest = shift_left(x.mantissa, 64u - dropped);
  let up = is_below(TOP_BIT, rest | U64(kept.x & 1u, 0u));
  // The mantissa's leading bit, and any carry from rounding, add to the exponent field.
  var bits = add64(shift_left(U64(u32(exponent - lowest), 0u), fraction), add64(kept, U64(u32(up), 0u)));
  bits = select(bits, U64(), is_zero(x.mantissa));
  let too_large = !is_zero(x.mantissa) && x.exponent > exponent_bias(dtype) + 1;
  bits = select(bits, highest_bits(dtype), !x.finite || too_large || is_below(highest_bits(dtype), bits));
  return select(bits, nan_bits(dtype), x.nan) | select(U64(), sign_bit(dtype), x.negative);
}

// Drops the fraction and saturates, with NaN as 0.
fn to_integer(x: Decoded, dtype: u32) -> U64 {
  var limit = select(add64(sign_bit(dtype), ALL_ONES), sign_bit(dtype), x.negative);
  if !has_sign(dtype) {
    limit = select(shift_right(ALL_ONES, 64u - width_of(dtype)), U64(), x.negative);
  }
  var whole = shift_right(x.mantissa, u32(63 - x.exponent));
  whole = select(whole, limit, !x.finite || x.exponent > 63 || is_below(limit, whole));
  return select(select(whole, negate64(whole), x.negative), U64(), x.nan);
}
