// Comparisons, by the bits. `extra` has the two fields of `Comparison` in ops/comparison.h.

const LESS = 1u;
const EQUAL = 2u;
const GREATER = 4u;
const UNORDERED = 8u;

fn holds(a: U64, b: U64) -> U64 {
  let absolute = is_float(a_dtype) && params.options.extra.y != 0u;
  let left = sort_key(select(a, a & ~sign_bit(a_dtype), absolute), a_dtype);
  let right = sort_key(b, a_dtype);
  var ordering = select(select(EQUAL, GREATER, is_below(right, left)), LESS, is_below(left, right));
  ordering = select(ordering, UNORDERED, are_nan_bits(a, a_dtype) || are_nan_bits(b, a_dtype));
  return U64(u32((ordering & params.options.extra.x) != 0u), 0u);
}

fn result(row: u32, column: u32) -> Bits {
  let a = a_input(row, column);
  let b = b_input(row, column);
  return elements(
    holds(element(a, 0u), element(b, 0u)),
    holds(element(a, 1u), element(b, 1u)),
    holds(element(a, 2u), element(b, 2u)),
    holds(element(a, 3u), element(b, 3u)),
  );
}
