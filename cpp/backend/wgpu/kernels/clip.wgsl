// `clip`, by the bits.

fn clip(x: U64, low: U64, high: U64) -> U64 {
  // NaN has the highest key, so it wins the first choice by itself.
  let raised = select(x, low, is_below(sort_key(x, x_dtype), sort_key(low, x_dtype)));
  let above = is_below(sort_key(high, x_dtype), sort_key(raised, x_dtype)) && !are_nan_bits(raised, x_dtype);
  return select(raised, high, above || are_nan_bits(high, x_dtype));
}

fn result(row: u32, column: u32) -> Bits {
  let x = x_input(row, column);
  let low = low_input(row, column);
  let high = high_input(row, column);
  return elements(
    clip(element(x, 0u), element(low, 0u), element(high, 0u)),
    clip(element(x, 1u), element(low, 1u), element(high, 1u)),
    clip(element(x, 2u), element(low, 2u), element(high, 2u)),
    clip(element(x, 3u), element(low, 3u), element(high, 3u)),
  );
}
