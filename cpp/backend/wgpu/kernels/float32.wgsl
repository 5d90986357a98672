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
  if dtype == FLOAT16 && HAS_FLOAT16 {
    return Real4(unpack2x16float(bits.low.x).x, unpack2x16float(bits.low.y).x, unpack2x16float(bits.low.z).x, unpack2x16float(bits.low.w).x);
  }
  if dtype == FLOAT16 {
    return anydevice_widen_float16(bits.low);
  }
  return bitcast<Real4>(bits.low << vec4(select(0u, 16u, dtype == BFLOAT16)));
}

fn narrow(x: Real4, dtype: u32) -> Bits {
  if dtype != FLOAT16 && dtype != BFLOAT16 {
    return Bits(bitcast<vec4<u32>>(x), vec4(0u));
  }
  return Bits(anydevice_narrow(x, dtype == FLOAT16), vec4(0u));
}

// Four Reals as they lie in scratch memory.

fn widen_pack(pack: Pack4) -> Real4 {
  return widen(unpack4(pack), REAL);
}

fn narrow_pack(x: Real4) -> Pack4 {
  return pack4(narrow(x, REAL));
}
