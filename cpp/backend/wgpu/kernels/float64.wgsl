// Arithmetic in float64. float32.wgsl describes these names.

// WGSL needs this before all else, so this file comes first in a shader.
enable wgpu_f64;

alias Real = f64;
alias Real4 = vec4<f64>;

const REAL = FLOAT64;
const NORM_SHRINK = Real(0x1p-532);
const LOWEST = Real(-1.7976931348623157e308);
const EXP_LIMIT = Real(746);
const LN2_HIGH = Real(0x1.62e42fep-1);
const LN2_LOW = Real(1.8206359985041462e-9);

fn real_from(bits: U64) -> Real {
  return bitcast<f64>(u64(bits.x) | (u64(bits.y) << 32u));
}

fn bits_of(x: Real) -> U64 {
  let bits = bitcast<u64>(x);
  return U64(u32(bits), u32(bits >> 32u));
}

fn widen(bits: Bits, dtype: u32) -> Real4 {
  return bitcast<Real4>(vec4<u64>(bits.low) | (vec4<u64>(bits.high) << vec4(32u)));
}

fn narrow(x: Real4, dtype: u32) -> Bits {
  let bits = bitcast<vec4<u64>>(x);
  return Bits(vec4<u32>(bits), vec4<u32>(bits >> vec4(32u)));
}

fn widen_pack(pack: Pack8) -> Real4 {
  return widen(unpack8(pack), REAL);
}

fn narrow_pack(x: Real4) -> Pack8 {
  return pack8(narrow(x, REAL));
}
