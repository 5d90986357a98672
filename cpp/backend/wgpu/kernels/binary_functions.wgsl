// The function of each binary op, for each kind of value. rare.wgsl has more.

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

fn real_CopySign(a: real, b: real) -> real {
  return real_from((bits_of(a) & ~sign_bit(REAL)) | (bits_of(b) & sign_bit(REAL)));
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

fn integer_LogicalXor(a: integer, b: integer) -> integer {
  return a ^ b;
}

fn integer_BitwiseAnd(a: integer, b: integer) -> integer {
  return a & b;
}

fn integer_BitwiseOr(a: integer, b: integer) -> integer {
  return a | b;
}

fn integer_BitwiseXor(a: integer, b: integer) -> integer {
  return a ^ b;
}

fn integer_LeftShift(a: integer, b: integer) -> integer {
  return shift_left(a, select(64u, b.x, b.y == 0u));
}

fn integer_RightShift(a: integer, b: integer) -> integer {
  let sign = select(U64(), ALL_ONES, is_below_zero(a));
  return shift_right(a ^ sign, select(64u, b.x, b.y == 0u)) ^ sign;
}
