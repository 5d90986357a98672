// float16 and bfloat16, to and from float32. WGSL's own conversions may flush subnormals, and round
// either way. Custom ops' shaders have this file too, which is why its names have a prefix.

// Each element is in the low bits of a word.
fn anydevice_widen_float16(halves: vec4<u32>) -> vec4<f32> {
  let magnitude = halves & vec4(0x7fffu);
  let rebias = select(vec4(112u << 23u), vec4(224u << 23u), magnitude >= vec4(0x7c00u));
  let subnormal = bitcast<vec4<u32>>(vec4<f32>(magnitude) * 0x1p-24);
  let wide = select((magnitude << vec4(13u)) + rebias, subnormal, magnitude < vec4(0x400u));
  return bitcast<vec4<f32>>(wide | ((halves & vec4(0x8000u)) << vec4(16u)));
}

// Drops the low bits, rounding to the nearest with ties to even.
fn anydevice_round_off(bits: vec4<u32>, count: vec4<u32>) -> vec4<u32> {
  return (bits + ((vec4(1u) << (count - 1u)) - 1u) + ((bits >> count) & vec4(1u))) >> count;
}

// To float16, or else to bfloat16.
fn anydevice_narrow(x: vec4<f32>, to_float16: bool) -> vec4<u32> {
  let bits = bitcast<vec4<u32>>(x);
  let magnitude = bits & vec4(0x7fffffffu);
  var short = anydevice_round_off(magnitude, vec4(16u));
  if to_float16 {
    let normal = min(anydevice_round_off(magnitude - (112u << 23u), vec4(13u)), vec4(0x7c00u));
    let significand = (magnitude & vec4(0x7fffffu)) | vec4(0x800000u);
    let dropped = 126u - clamp(magnitude >> vec4(23u), vec4(101u), vec4(112u));
    short = select(normal, anydevice_round_off(significand, dropped), magnitude < vec4(113u << 23u));
  }
  short = select(short, vec4(select(0x7fc0u, 0x7e00u, to_float16)), magnitude > vec4(0x7f800000u));
  return short | ((bits >> vec4(16u)) & vec4(0x8000u));
}
