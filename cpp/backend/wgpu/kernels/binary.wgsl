// Elementwise functions of two tensors, or of a tensor and a number. $OP is the op's value in
// ops.def.

fn real_Add(a: real, b: real) -> real {
  return a + b;
}

fn real_Subtract(a: real, b: real) -> real {
  return a - b;
}

fn real_Multiply(a: real, b: real) -> real {
  return a * b;
}

fn real_Divide(a: real, b: real) -> real {
  // Drivers multiply by a reciprocal, which past 2^126 is subnormal and may be taken as zero.
  let scale = select(ONE, Real(0.25), abs(b) > 0x1p126);
  return opaque(a * scale) / opaque(b * scale);
}

fn real_Maximum(a: real, b: real) -> real {
  return select(max(a, b), nan(), is_nan(a) || is_nan(b));
}

fn real_Minimum(a: real, b: real) -> real {
  return select(min(a, b), nan(), is_nan(a) || is_nan(b));
}

fn real_FloorDivide(a: real, b: real) -> real {
  return divide_reals(a, b).x;
}

fn real_Remainder(a: real, b: real) -> real {
  return divide_reals(a, b).y;
}

fn real_Pow(a: real, b: real) -> real {
  return real_power(a, b);
}

fn integer_Add(a: integer, b: integer) -> integer {
  return add64(a, b);
}

fn integer_Subtract(a: integer, b: integer) -> integer {
  return add64(a, negate64(b));
}

fn integer_Multiply(a: integer, b: integer) -> integer {
  return multiply64(a, b);
}

fn integer_FloorDivide(a: integer, b: integer) -> integer {
  return divide_integers(a, b).quotient;
}

fn integer_Remainder(a: integer, b: integer) -> integer {
  return divide_integers(a, b).remainder;
}

fn integer_Pow(a: integer, b: integer) -> integer {
  return integer_power(a, b);
}

fn integer_Maximum(a: integer, b: integer) -> integer {
  return select(a, b, is_below(to_key(a, out_dtype), to_key(b, out_dtype)));
}

fn integer_Minimum(a: integer, b: integer) -> integer {
  return select(a, b, is_below(to_key(b, out_dtype), to_key(a, out_dtype)));
}

fn integer_LogicalAnd(a: integer, b: integer) -> integer {
  return a & b;
}

fn integer_LogicalOr(a: integer, b: integer) -> integer {
  return a | b;
}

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
