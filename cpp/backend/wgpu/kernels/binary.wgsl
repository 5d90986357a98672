// Elementwise functions of two tensors, or of a tensor and a number. $OP is the op's value in
// ops.def.

fn apply(a: Bits, b: Bits, lane: u32) -> U64 {
  return from_$KIND($KIND_$OP(as_$KIND(element(a, lane)), as_$KIND(element(b, lane))));
}

fn result(row: u32, column: u32) -> Bits {
  var a = a_input(row, column);
  var b = b_input(row, column);
  // A number is already in the type that the op computes in.
  if !a_is_scalar() {
    a = computed(a);
  }
  if !b_is_scalar() {
    b = computed(b);
  }
  return stored(elements(apply(a, b, 0u), apply(a, b, 1u), apply(a, b, 2u), apply(a, b, 3u)));
}
