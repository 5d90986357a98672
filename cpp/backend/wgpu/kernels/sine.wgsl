// The sine and cosine of any argument. WGSL's own are accurate only from -pi to pi.

// The bits of 2 / pi after the point, with 64 zero bits before them.
const TWO_OVER_PI = array<u32, 41>(
  0u, 0u,
  0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu,
  0xdebbc561u, 0xb7246e3au, 0x424dd2e0u, 0x06492eeau, 0x09d1921cu, 0xfe1deb1cu, 0xb129a73eu,
  0xe88235f5u, 0x2ebb4484u, 0xe99c7026u, 0xb45f7e41u, 0x3991d639u, 0x835339f4u, 0x9c845f8bu,
  0xbdf9283bu, 0x1ff897ffu, 0xde05980fu, 0xef2f118bu, 0x5a0a6d1fu, 0x6d367ecfu, 0x27cb09b7u,
  0x4f463f66u, 0x9e5fea2du, 0x7527bac7u, 0xebe5f17bu, 0x3d0739f7u, 0x8a5292eau, 0x6bfb5fb1u,
  0x1f8d5d08u, 0x56033046u, 0xfc7b6babu, 0xf0cfbc20u,
);

// The 32 of those bits that start at bit number `first`.
fn two_over_pi_word(first: u32) -> u32 {
  return shift_left(U64(TWO_OVER_PI[first / 32u + 1u], TWO_OVER_PI[first / 32u]), first % 32u).y;
}

// A magnitude as a number of quarter turns, modulo 4, and a rest of up to pi / 4 either way.
struct Angle {
  quarters: u32,
  rest: Real,
}

// Payne and Hanek's reduction: a magnitude as a fraction of a whole turn, highest word first. It
// multiplies, as integers, by just those bits of 2 / pi that decide that fraction. The magnitude is
// at least 2^-8 for float64, and 2^-39 for float32.
fn fraction_of_turn(x: Decoded) -> vec4<u32> {
  const WORDS = select(6u, 3u, REAL == FLOAT32);
  let digits = fraction_width(REAL) + 1u;
  let mantissa = shift_right(x.mantissa, 64u - digits);
  // Earlier bits would only add whole turns.
  let first = u32(x.exponent + 1 - i32(digits) + 62);
  // The four highest words of the product so far, highest first, and what carries past them.
  var product = vec4(0u);
  var carry = U64();
  for (var word = WORDS; word > 0u; word--) {
    let bits = two_over_pi_word(first + 32u * (word - 1u));
    let low = add64(multiply_wide(bits, mantissa.x), U64(carry.x, 0u));
    carry = add64(add64(multiply_wide(bits, mantissa.y), U64(carry.y, 0u)), U64(low.y, 0u));
    product = vec4(low.x, product.xyz);
  }
  return product;
}

fn angle_of(product: vec4<u32>) -> Angle {
  // The top two bits count quarter turns. Round to the nearest one, and keep the distance to it.
  let past_half = (product.x & 0x20000000u) != 0u;
  let rest = Real4(select(product, ~product, past_half) & vec4(0x3fffffffu, ~0u, ~0u, ~0u));
  const WORD = Real(0x1p-32);
  let turned = fma(fma(fma(rest.w, WORD, rest.z), WORD, rest.y), WORD, rest.x);
  const UNIT = Real(1.57079632679489661923 * 0x1p-30);
  return Angle((product.x >> 30u) + u32(past_half), flip_sign(turned * UNIT, past_half));
}

// The Taylor series 1 - z / (n + 1)(n + 2) + z^2 / (n + 1)...(n + 4) - ...
fn taylor_series(z: Real, n: u32) -> Real {
  var sum = ONE;
  for (var term = select(8u, 5u, REAL == FLOAT32); term > 0u; term--) {
    sum = fma(z * (-1 / Real((n + 2u * term - 1u) * (n + 2u * term))), sum, ONE);
  }
  return sum;
}

// sin(angle + quarters pi / 2).
fn sine_of_angle(angle: Angle, quarters: u32) -> Real {
  // Each quarter turn changes the sine to the cosine, and each half turn changes the sign.
  let turns = angle.quarters + quarters;
  let z = angle.rest * angle.rest;
  let value = select(angle.rest * taylor_series(z, 1u), taylor_series(z, 0u), turns % 2u == 1u);
  return flip_sign(value, (turns & 2u) != 0u);
}

fn angle_of_magnitude(x: Real) -> Angle {
  if abs(x) > 0.785 {
    return angle_of(fraction_of_turn(decode(bits_of(x), REAL)));
  }
  return Angle(0u, abs(x));
}

// sin(|x| + quarters pi / 2).
fn sine_of_magnitude(x: Real, quarters: u32) -> Real {
  if !is_finite(x) {
    return nan();
  }
  return sine_of_angle(angle_of_magnitude(x), quarters);
}
