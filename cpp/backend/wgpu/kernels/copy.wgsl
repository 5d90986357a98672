// Copies and casts.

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
  return dtype >= FLOAT16 && dtype <= FLOAT32;
}

fn result(row: u32, column: u32) -> Bits {
  let x = x_input(row, column);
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
