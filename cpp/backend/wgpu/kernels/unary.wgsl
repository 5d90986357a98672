// Elementwise functions of one tensor. $OP is the op's value in ops.def. A NaN is passed on
// without asking them.

fn apply(x: Bits, lane: u32) -> U64 {
  let bits = element(x, lane);
  return select(from_$KIND($KIND_$OP(as_$KIND(bits))), bits, is_float(out_dtype) && are_nan_bits(bits, REAL));
}

fn result(row: u32, column: u32) -> Bits {
  let x = computed(x_load_pack(x_at(row, 1u), 0u, column));
  return stored(elements(apply(x, 0u), apply(x, 1u), apply(x, 2u), apply(x, 3u)));
}
