// `arange`. The first two scalars are its start and step; elementwise.cpp says in what form.

fn value_at(position: u32) -> U64 {
  let o = params.options;
  if out_dtype == FLOAT64 {
    // The third scalar is the number of this dispatch's first element.
    return bits_of((Real(position) + real_from(o.scalar3)) * real_from(o.scalar2) + real_from(o.scalar1));
  }
  let whole = add64(o.scalar1, multiply64(U64(position, 0u), o.scalar2));
  if !is_float(out_dtype) {
    return whole;
  }
  var scaled = decode(whole, INT64);
  scaled.exponent += bitcast<i32>(o.extra.x);
  return to_float(scaled, out_dtype);
}

fn result(row: u32, column: u32) -> Bits {
  return elements(value_at(column), value_at(column + 1u), value_at(column + 2u), value_at(column + 3u));
}
