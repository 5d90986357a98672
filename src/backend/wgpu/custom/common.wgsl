// What every custom op's shader has. Names that its author may not use start with anydevice_.

const THREADS = 256u;

@group(0) @binding(0) var<uniform> anydevice_params: array<vec4<u32>, 64>;

fn anydevice_word(index: i32) -> u32 {
  return anydevice_params[index / 4][index % 4];
}

@compute @workgroup_size(THREADS)
fn anydevice_main(
  @builtin(workgroup_id) anydevice_id: vec3<u32>,
  @builtin(num_workgroups) anydevice_grid: vec3<u32>,
  @builtin(local_invocation_index) anydevice_thread: u32,
) {
  // One axis of a grid may have only 65,535 workgroups.
  let group = anydevice_id.y * anydevice_grid.x + anydevice_id.x;
  if group < anydevice_word(0) {
    run(group, anydevice_thread);
  }
}

// Each `from` function decodes an element of `size` bytes, and each `to` function encodes one. The
// element is in the low bits, and only one of 8 bytes uses the second word.

fn anydevice_from_float32(bits: vec2<u32>, size: u32) -> f32 {
  return bitcast<f32>(bits.x);
}

fn anydevice_to_float32(value: f32) -> vec2<u32> {
  return vec2(bitcast<u32>(value), 0u);
}

// Drops the low bits, rounding to the nearest with ties to even.
fn anydevice_round_off(bits: u32, count: u32) -> u32 {
  return (bits + (1u << (count - 1u)) - 1u + ((bits >> count) & 1u)) >> count;
}

fn anydevice_from_bfloat16(bits: vec2<u32>, size: u32) -> f32 {
  return bitcast<f32>(bits.x << 16u);
}

fn anydevice_to_bfloat16(value: f32) -> vec2<u32> {
  let bits = bitcast<u32>(value);
  let is_nan = (bits & 0x7fffffffu) > 0x7f800000u;
  return vec2(select(anydevice_round_off(bits, 16u), (bits >> 16u) | 0x40u, is_nan), 0u);
}

// WGSL's own conversions of float16 may flush subnormals, and round either way.
fn anydevice_from_float16(bits: vec2<u32>, size: u32) -> f32 {
  let magnitude = bits.x & 0x7fffu;
  let normal = (magnitude << 13u) + (select(224u, 112u, magnitude < 0x7c00u) << 23u);
  let subnormal = bitcast<u32>(f32(magnitude) * 0x1p-24);
  return bitcast<f32>(select(normal, subnormal, magnitude < 0x400u) | ((bits.x & 0x8000u) << 16u));
}

fn anydevice_to_float16(value: f32) -> vec2<u32> {
  let bits = bitcast<u32>(value);
  let magnitude = bits & 0x7fffffffu;
  let normal = min(anydevice_round_off(magnitude - (112u << 23u), 13u), 0x7c00u);
  let significand = (magnitude & 0x7fffffu) | 0x800000u;
  let subnormal = anydevice_round_off(significand, 126u - clamp(magnitude >> 23u, 101u, 112u));
  let number = select(normal, subnormal, magnitude < (113u << 23u));
  return vec2(select(number, 0x7e00u, magnitude > 0x7f800000u) | ((bits >> 16u) & 0x8000u), 0u);
}

// An integer of 64 bits that does not fit in 32 becomes the nearest that does.
fn anydevice_from_signed(bits: vec2<u32>, size: u32) -> i32 {
  let low = extractBits(bitcast<i32>(bits.x), 0u, min(8u * size, 32u));
  let high = bitcast<i32>(bits.y);
  return select(low, (high >> 31u) ^ 0x7fffffff, size == 8u && high != (low >> 31u));
}

fn anydevice_to_signed(value: i32) -> vec2<u32> {
  return bitcast<vec2<u32>>(vec2(value, value >> 31u));
}

fn anydevice_from_unsigned(bits: vec2<u32>, size: u32) -> u32 {
  return select(bits.x, 0xffffffffu, bits.y != 0u);
}

fn anydevice_to_unsigned(value: u32) -> vec2<u32> {
  return vec2(value, 0u);
}

fn anydevice_from_bool(bits: vec2<u32>, size: u32) -> u32 {
  return min(bits.x, 1u);
}

fn anydevice_to_bool(value: u32) -> vec2<u32> {
  return vec2(min(value, 1u), 0u);
}
