// Rounding x to blocks of 8 bits. Four neighbouring threads have a block, and the whole workgroup must
// call this together.

struct Rounded {
  codes: vec2<u32>,
  // The block's scale, and the sums of its codes: of all, of this thread's half and of the other.
  factors: Real4,
}

// As on the CPU, a tiny block counts as zeros, and one that is not finite gets the scale NaN.
fn rounded(first: Real4, second: Real4) -> Rounded {
  let sizes = max(bitcast<vec4<u32>>(first) & vec4(0x7fffffffu), bitcast<vec4<u32>>(second) & vec4(0x7fffffffu));
  var largest = max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
  largest = max(largest, exchange(vec4(largest), 1u).x);
  largest = max(largest, exchange(vec4(largest), 2u).x);
  // Both ends are those of a float's exponent: 2^-119 and infinity.
  let is_usable = largest >= 0x04000000u && largest < 0x7f800000u;
  let scale = bitcast<f32>(largest) * (1.0 / 127.0);
  let factor = select(0.0, 1 / scale, is_usable);
  let codes = vec2(pack4xI8(vec4<i32>(round(first * factor))), pack4xI8(vec4<i32>(round(second * factor))));
  var own = dot4I8Packed(codes.x, 0x01010101u) + dot4I8Packed(codes.y, 0x01010101u);
  own += bitcast<i32>(exchange(vec4(bitcast<u32>(own)), 1u).x);
  let other = bitcast<i32>(exchange(vec4(bitcast<u32>(own)), 2u).x);
  return Rounded(codes, Real4(select(scale, nan(), largest >= 0x7f800000u), Real(own + other), Real(own), Real(other)));
}
