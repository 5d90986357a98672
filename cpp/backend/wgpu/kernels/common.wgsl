// What every shader has. shader.cpp puts each one together from the files of this folder.
//
// Kernels need only WebGPU's baseline, in which memory is 32-bit words. No thread loops more than
// some thousands of times: the host divides longer work, which keeps clear of drivers' watchdogs.

const THREADS = 256u;

// One level of the loop nest that a dispatch covers; see space.h.
struct Level {
  // For each operand, in elements.
  strides: array<vec4<i32>, 2>,
}

// `Params` of launch.cpp. Each kernel declares its own `Options`.
struct Params {
  groups: u32,
  depth: u32,
  @align(16) @size(64) options: Options,
  // The index of each operand's first element.
  starts: array<vec4<i32>, 2>,
  levels: array<Level, 24>,
}

@group(0) @binding(0) var<uniform> params: Params;

// This thread's number within its workgroup.
var<private> thread: u32;

@compute @workgroup_size(THREADS)
fn main(
  @builtin(workgroup_id) id: vec3<u32>,
  @builtin(num_workgroups) grid: vec3<u32>,
  @builtin(local_invocation_index) local_index: u32,
) {
  thread = local_index;
  // One axis of a grid may have only 65,535 workgroups.
  let group = id.y * grid.x + id.x;
  if group < params.groups {
    run(group);
  }
}

// A level's size is kept in the last place of its strides, which no operand has.
fn size(level: u32) -> u32 {
  return u32(params.levels[level].strides[1].w);
}

fn ceil_div(value: u32, divisor: u32) -> u32 {
  return (value + divisor - 1u) / divisor;
}

// Which elements of the pack at `position` along a level lie within the level.
fn within(level: u32, position: u32) -> vec4<bool> {
  return position + vec4(0u, 1u, 2u, 3u) < vec4(size(level));
}

// The bits of a pack, which is four elements of any dtype. Only 64-bit dtypes use `high`.
struct Bits {
  low: vec4<u32>,
  high: vec4<u32>,
}

fn element(bits: Bits, lane: u32) -> U64 {
  return U64(bits.low[lane], bits.high[lane]);
}

fn elements(a: U64, b: U64, c: U64, d: U64) -> Bits {
  return Bits(vec4(a.x, b.x, c.x, d.x), vec4(a.y, b.y, c.y, d.y));
}

fn repeated(value: U64) -> Bits {
  return elements(value, value, value, value);
}

// A pack as it lies in memory, for each size of element.
alias Pack1 = array<u32, 1>;
alias Pack2 = vec2<u32>;
alias Pack4 = vec4<u32>;
alias Pack8 = array<u32, 8>;

fn unpack1(p: Pack1) -> Bits {
  return Bits(unpack4xU8(p[0]), vec4(0u));
}

fn unpack2(p: Pack2) -> Bits {
  return Bits((p.xxyy >> vec4(0u, 16u, 0u, 16u)) & vec4(0xffffu), vec4(0u));
}

fn unpack4(p: Pack4) -> Bits {
  return Bits(p, vec4(0u));
}

fn unpack8(p: Pack8) -> Bits {
  return Bits(vec4(p[0], p[2], p[4], p[6]), vec4(p[1], p[3], p[5], p[7]));
}

fn pack1(b: Bits) -> Pack1 {
  return Pack1(pack4xU8(b.low));
}

fn pack2(b: Bits) -> Pack2 {
  return (b.low.xz & vec2(0xffffu)) | (b.low.yw << vec2(16u));
}

fn pack4(b: Bits) -> Pack4 {
  return b.low;
}

fn pack8(b: Bits) -> Pack8 {
  return Pack8(b.low.x, b.high.x, b.low.y, b.high.y, b.low.z, b.high.z, b.low.w, b.high.w);
}
