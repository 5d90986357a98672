// 64-bit integers, as a low and a high word. Arithmetic wraps.

alias U64 = vec2<u32>;

const TOP_BIT = U64(0u, 0x80000000u);
const ALL_ONES = U64(0xffffffffu);

fn is_zero(a: U64) -> bool {
  return (a.x | a.y) == 0u;
}

fn is_below(a: U64, b: U64) -> bool {
  return a.y < b.y || (a.y == b.y && a.x < b.x);
}

fn add64(a: U64, b: U64) -> U64 {
  let low = a.x + b.x;
  return U64(low, a.y + b.y + u32(low < a.x));
}

fn negate64(a: U64) -> U64 {
  return add64(~a, U64(1u, 0u));
}

// The whole product of two words.
fn multiply_wide(a: u32, b: u32) -> U64 {
  let low = (a & 0xffffu) * (b & 0xffffu);
  let middle = (a >> 16u) * (b & 0xffffu) + (low >> 16u);
  let other_middle = (a & 0xffffu) * (b >> 16u) + (middle & 0xffffu);
  return U64(a * b, (a >> 16u) * (b >> 16u) + (middle >> 16u) + (other_middle >> 16u));
}

fn multiply64(a: U64, b: U64) -> U64 {
  return multiply_wide(a.x, b.x) + U64(0u, a.x * b.y + a.y * b.x);
}

// A shift by 64 or more gives 0.
fn shift_left(a: U64, count: u32) -> U64 {
  let n = count % 32u;
  let near = U64(a.x << n, (a.y << n) | ((a.x >> 1u) >> (31u - n)));
  return select(select(near, U64(0u, near.x), count >= 32u), U64(), count >= 64u);
}

fn shift_right(a: U64, count: u32) -> U64 {
  let n = count % 32u;
  let near = U64((a.x >> n) | ((a.y << 1u) << (31u - n)), a.y >> n);
  return select(select(near, U64(near.y, 0u), count >= 32u), U64(), count >= 64u);
}

fn leading_zeros(a: U64) -> u32 {
  return select(countLeadingZeros(a.y), 32u + countLeadingZeros(a.x), a.y == 0u);
}
