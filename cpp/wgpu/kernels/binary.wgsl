// Elementwise functions of two tensors, or of a tensor and a number. $OP is the op's value in
// ops.def, and $KIND is `real` or `integer`.

alias real = Real;
alias integer = U64;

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
  return a / b;
}

fn real_Maximum(a: real, b: real) -> real {
  return select(max(a, b), nan(), is_nan(a) || is_nan(b));
}

fn real_Minimum(a: real, b: real) -> real {
  return select(min(a, b), nan(), is_nan(a) || is_nan(b));
}

// An int32 result is the low word of these.

fn integer_Add(a: integer, b: integer) -> integer {
  return add64(a, b);
}

fn integer_Subtract(a: integer, b: integer) -> integer {
  return add64(a, negate64(b));
}

fn integer_Multiply(a: integer, b: integer) -> integer {
  return multiply64(a, b);
}

// The way from the bits of the type that the op computes in to each kind of value, and back.

fn as_real(bits: U64) -> real {
  return real_from(bits);
}

fn from_real(x: real) -> U64 {
  return bits_of(x);
}

fn as_integer(bits: U64) -> integer {
  return bits;
}

fn from_integer(x: integer) -> U64 {
  return x;
}

fn apply(a: Bits, b: Bits, lane: u32) -> U64 {
  return from_$KIND($KIND_$OP(as_$KIND(element(a, lane)), as_$KIND(element(b, lane))));
}

// The bits of a pack in the type that the op computes in.
fn computed(bits: Bits) -> Bits {
  if is_float(out_dtype) {
    return narrow(widen(bits, out_dtype), REAL);
  }
  return bits;
}

fn result(row: u32, column: u32) -> Bits {
  var a = repeated(params.options.number);
  var b = a;
  if params.options.number_side != 0 {
    a = computed(a_load_pack(a_at(row, 1u), 0u, column));
  }
  if params.options.number_side != 1 {
    b = computed(b_load_pack(b_at(row, 1u), 0u, column));
  }
  let values = elements(apply(a, b, 0u), apply(a, b, 1u), apply(a, b, 2u), apply(a, b, 3u));
  if is_float(out_dtype) {
    return narrow(widen(values, REAL), out_dtype);
  }
  return values;
}
