// The values that unary and binary ops compute with. $KIND in those is `real` for a float dtype, and
// otherwise `integer`, which is a 64-bit one. A narrower result is its low bits.

alias real = Real;
alias integer = U64;

// The way from the bits of the type that the op computes in to each kind of value, and back.

fn as_real(bits: U64) -> real {
  return real_from(bits);
}

fn from_real(x: real) -> U64 {
  return bits_of(x);
}

fn as_integer(bits: U64) -> integer {
  return extend(bits, out_dtype);
}

fn from_integer(x: integer) -> U64 {
  return x;
}

fn is_below_zero(x: integer) -> bool {
  return has_sign(out_dtype) && x.y >= TOP_BIT.y;
}

fn magnitude_of(x: integer) -> integer {
  return select(x, negate64(x), is_below_zero(x));
}

// The bits of a pack in the type that the op computes in.
fn computed(bits: Bits) -> Bits {
  if is_float(out_dtype) {
    return narrow(widen(bits, out_dtype), REAL);
  }
  return bits;
}

// The reverse of that.
fn stored(bits: Bits) -> Bits {
  if is_float(out_dtype) {
    return narrow(widen(bits, REAL), out_dtype);
  }
  return bits;
}
