// Arithmetic in float32, for every float dtype but float64. float64.wgsl has the same names.

alias Real = f32;
alias Real4 = vec4<f32>;

const REAL = FLOAT32;
// kNormShrink of cpp/ops/norm.h.
const NORM_SHRINK = Real(0x1p-84);
const LOWEST = Real(-0x1.fffffep127);
// e to the power of this is infinite, and to the power of its negative is zero.
const EXP_LIMIT = Real(104);
// ln 2 in two parts. The first is short enough to be multiplied by any exponent exactly.
const LN2_HIGH = Real(0x1.62ep-1);
const LN2_LOW = Real(3.1946184945309417e-5);

fn real_from(bits: U64) -> Real {
  return bitcast<f32>(bits.x);
}

fn bits_of(x: Real) -> U64 {
  return U64(bitcast<u32>(x), 0u);
}

fn widen(bits: Bits, dtype: u32) -> Real4 {
  if dtype == FLOAT16 {
    let magnitude = bits.low & vec4(0x7fffu);
    let rebias = select(vec4(112u << 23u), vec4(224u << 23u), magnitude >= vec4(0x7c00u));
    let subnormal = bitcast<vec4<u32>>(Real4(magnitude) * 0x1p-24);
    let wide = select((magnitude << vec4(13u)) + rebias, subnormal, magnitude < vec4(0x400u));
    return bitcast<Real4>(wide | ((bits.low & vec4(0x8000u)) << vec4(16u)));
  }
  return bitcast<Real4>(bits.low << vec4(select(0u, 16u, dtype == BFLOAT16)));
}

// Drops the low bits, rounding to the nearest with ties to even.
fn round_off(bits: vec4<u32>, count: vec4<u32>) -> vec4<u32> {
  return (bits + ((vec4(1u) << (count - 1u)) - 1u) + ((bits >> count) & vec4(1u))) >> count;
}

fn narrow(x: Real4, dtype: u32) -> Bits {
  let bits = bitcast<vec4<u32>>(x);
  if dtype != FLOAT16 && dtype != BFLOAT16 {
    return Bits(bits, vec4(0u));
  }
  let magnitude = bits & vec4(0x7fffffffu);
  var short = round_off(magnitude, vec4(16u));
  if dtype == FLOAT16 {
    let normal = min(round_off(magnitude - (112u << 23u), vec4(13u)), vec4(0x7c00u));
    let significand = (magnitude & vec4(0x7fffffu)) | vec4(0x800000u);
    let subnormal = round_off(significand, 126u - clamp(magnitude >> vec4(23u), vec4(101u), vec4(112u)));
    short = select(normal, subnormal, magnitude < vec4(113u << 23u));
  }
  short = select(short, vec4(nan_bits(dtype).x), magnitude > vec4(0x7f800000u));
  return Bits(short | ((bits >> vec4(16u)) & vec4(0x8000u)), vec4(0u));
}

// Four Reals as they lie in scratch memory.

fn widen_pack(pack: Pack4) -> Real4 {
  return widen(unpack4(pack), REAL);
}

fn narrow_pack(x: Real4) -> Pack4 {
  return pack4(narrow(x, REAL));
}
