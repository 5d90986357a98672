// Copies and casts.

// Rounds to the nearest, with ties to even.
fn to_float(x: Decoded, dtype: u32) -> U64 {
  let fraction = fraction_width(dtype);
  let lowest = 1 - highest_exponent(dtype);
  let exponent = max(x.exponent, lowest);
  let dropped = 63u - fraction + u32(exponent - x.exponent);
  let kept = shift_right(x.mantissa, dropped);
  // If more than 64 bits are dropped this count wraps, and the rest is rightly taken as below half.
  let rest = shift_left(x.mantissa, 64u - dropped);
  let up = is_below(TOP_BIT, rest | U64(kept.x & 1u, 0u));
  // The mantissa's leading bit, and any carry from rounding, add to the exponent field.
  var bits = add64(shift_left(U64(u32(exponent - lowest), 0u), fraction), add64(kept, U64(u32(up), 0u)));
  bits = select(bits, U64(), is_zero(x.mantissa));
  bits = select(bits, infinity_bits(dtype), !x.finite || x.exponent > highest_exponent(dtype));
  return select(bits, nan_bits(dtype), x.nan) | select(U64(), sign_bit(dtype), x.negative);
}

// Drops the fraction and saturates, with NaN as 0.
fn to_integer(x: Decoded, dtype: u32) -> U64 {
  var limit = select(add64(sign_bit(dtype), ALL_ONES), sign_bit(dtype), x.negative);
  if dtype == UINT8 {
    limit = U64(select(255u, 0u, x.negative), 0u);
  }
  var whole = shift_right(x.mantissa, u32(63 - x.exponent));
  whole = select(whole, limit, !x.finite || x.exponent > 63 || is_below(limit, whole));
  return select(select(whole, negate64(whole), x.negative), U64(), x.nan);
}

fn convert(bits: U64) -> U64 {
  if out_dtype == BOOL {
    return U64(u32(!is_zero(bits) && !is_minus_zero(bits, x_dtype)), 0u);
  }
  if is_float(out_dtype) {
    return to_float(decode(bits, x_dtype), out_dtype);
  }
  if is_float(x_dtype) {
    return to_integer(decode(bits, x_dtype), out_dtype);
  }
  return extend(bits, x_dtype);
}

fn is_computed_in_float32(dtype: u32) -> bool {
  return is_float(dtype) && dtype != FLOAT64;
}

fn result(row: u32, column: u32) -> Bits {
  let x = x_load_pack(x_at(row, 1u), 0u, column);
  if x_dtype == out_dtype && x_dtype != BOOL {
    return x;
  }
  if is_computed_in_float32(x_dtype) && is_computed_in_float32(out_dtype) {
    return narrow(widen(x, x_dtype), out_dtype);
  }
  return elements(
    convert(element(x, 0u)),
    convert(element(x, 1u)),
    convert(element(x, 2u)),
    convert(element(x, 3u)),
  );
}
