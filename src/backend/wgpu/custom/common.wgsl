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

fn anydevice_from_bfloat16(bits: vec2<u32>, size: u32) -> f32 {
  return bitcast<f32>(bits.x << 16u);
}

fn anydevice_to_bfloat16(value: f32) -> vec2<u32> {
  return vec2(anydevice_narrow(vec4(value), false).x, 0u);
}

fn anydevice_from_float16(bits: vec2<u32>, size: u32) -> f32 {
  return anydevice_widen_float16(bits.xxxx).x;
}

fn anydevice_to_float16(value: f32) -> vec2<u32> {
  return vec2(anydevice_narrow(vec4(value), true).x, 0u);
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
