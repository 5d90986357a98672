// What the bits of each dtype mean. Drivers may flush subnormals and assume that no float is NaN,
// so casts and comparisons work on the bits. Every `dtype` here is a constant of the shader.

// The values of `DType`.
const BOOL = 0u;
const INT8 = 2u;
const INT32 = 3u;
const INT64 = 4u;
const FLOAT16 = 5u;
const BFLOAT16 = 6u;
const FLOAT32 = 7u;
const FLOAT64 = 8u;
const INT16 = 9u;
const FLOAT8_E4M3FN = 13u;
const FLOAT8_E5M2 = 14u;

fn width_of(dtype: u32) -> u32 {
  return array(8u, 8u, 8u, 32u, 64u, 16u, 16u, 32u, 64u, 16u, 16u, 32u, 64u, 8u, 8u)[dtype];
}

fn fraction_width(dtype: u32) -> u32 {
  return array(0u, 0u, 0u, 0u, 0u, 10u, 7u, 23u, 52u, 0u, 0u, 0u, 0u, 3u, 2u)[dtype];
}

fn is_float(dtype: u32) -> bool {
  return fraction_width(dtype) != 0u;
}

fn has_sign(dtype: u32) -> bool {
  return (dtype >= INT8 && dtype <= INT16) || dtype >= FLOAT8_E4M3FN;
}

// The bias of a float dtype's exponent field.
fn exponent_bias(dtype: u32) -> i32 {
  return (1 << (width_of(dtype) - fraction_width(dtype) - 2u)) - 1;
}

// The first bits that are not a finite number. float8_e4m3fn has no infinity, so for it they are NaN.
fn infinity_bits(dtype: u32) -> U64 {
  let field = shift_left(U64(u32(2 * exponent_bias(dtype) + 1), 0u), fraction_width(dtype));
  return select(field, U64(0x7fu, 0u), dtype == FLOAT8_E4M3FN);
}

// The bits of infinity, or else of the largest number.
fn highest_bits(dtype: u32) -> U64 {
  return infinity_bits(dtype) - U64(u32(dtype == FLOAT8_E4M3FN), 0u);
}

fn nan_bits(dtype: u32) -> U64 {
  return infinity_bits(dtype) | shift_left(U64(1u, 0u), fraction_width(dtype) - 1u);
}

fn sign_bit(dtype: u32) -> U64 {
  return shift_right(TOP_BIT, 64u - width_of(dtype));
}

fn is_negative(bits: U64, dtype: u32) -> bool {
  return has_sign(dtype) && !is_zero(bits & sign_bit(dtype));
}

fn are_nan_bits(bits: U64, dtype: u32) -> bool {
  return is_float(dtype) && is_below(highest_bits(dtype), bits & ~sign_bit(dtype));
}

// An integer or a bool, as an int64.
fn extend(bits: U64, dtype: u32) -> U64 {
  if dtype == BOOL {
    return U64(u32(bits.x != 0u), 0u);
  }
  return bits | select(U64(), shift_left(ALL_ONES, width_of(dtype)), is_negative(bits, dtype));
}

// An unsigned number that has the value's place in the order of its dtype. -0 is below 0, and NaN
// is left to the caller.
fn to_key(bits: U64, dtype: u32) -> U64 {
  if !has_sign(dtype) {
    return extend(bits, dtype);
  }
  let flipped = select(sign_bit(dtype), ALL_ONES, is_float(dtype) && is_negative(bits, dtype));
  return shift_left(bits ^ flipped, 64u - width_of(dtype));
}

// The inverse of to_key(). For a float dtype, a key of all ones or all zeros gives a NaN.
fn from_key(key: U64, dtype: u32) -> U64 {
  if !has_sign(dtype) {
    return key;
  }
  let flipped = select(TOP_BIT, ALL_ONES, is_float(dtype) && key.y < TOP_BIT.y);
  return shift_right(key ^ flipped, 64u - width_of(dtype));
}

fn is_minus_zero(bits: U64, dtype: u32) -> bool {
  return is_float(dtype) && all(bits == sign_bit(dtype));
}

// As to_key(), but both zeros have one key, and every NaN has the highest.
fn sort_key(bits: U64, dtype: u32) -> U64 {
  let key = to_key(select(bits, U64(), is_minus_zero(bits, dtype)), dtype);
  return select(key, ALL_ONES, are_nan_bits(bits, dtype));
}

// A value of any dtype. A finite one has the magnitude mantissa * 2^(exponent - 63).
struct Decoded {
  negative: bool,
  finite: bool,
  nan: bool,
  exponent: i32,
  // Its top bit is set, unless the value is zero.
  mantissa: U64,
}

fn decode(bits: U64, dtype: u32) -> Decoded {
  let negative = is_negative(bits, dtype);
  var whole = select(extend(bits, dtype), negate64(extend(bits, dtype)), negative);
  var power = 0;
  var finite = true;
  if is_float(dtype) {
    let fraction = fraction_width(dtype);
    let magnitude = bits & ~sign_bit(dtype);
    let field = shift_right(magnitude, fraction).x;
    whole = (magnitude & ~shift_left(ALL_ONES, fraction)) | shift_left(U64(u32(field != 0u), 0u), fraction);
    power = i32(max(field, 1u)) - exponent_bias(dtype) - i32(fraction);
    finite = is_below(magnitude, infinity_bits(dtype));
  }
  let zeros = leading_zeros(whole);
  let nan = are_nan_bits(bits, dtype);
  return Decoded(negative, finite, nan, power + 63 - i32(zeros), shift_left(whole, zeros));
}
