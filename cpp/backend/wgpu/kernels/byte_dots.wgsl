// The product of a block of quantized weights with one of x, by dot products of bytes.

struct ByteBlock {
  bytes: Steps,
  // For x, as in `Rounded`. For weights, as scales_of() gives them.
  factors: Real4,
}

// The instruction's bytes are signed, so levels of 8 bits lose their zero first.
const SIGN_BITS = select(0u, 0x80808080u, ZERO_LEVEL == 128u);

fn byte_block(block: RowBlock) -> ByteBlock {
  let levels = levels_of(block);
  return ByteBlock(Steps(levels.low ^ vec4(SIGN_BITS), levels.high ^ vec4(SIGN_BITS)), scales_of(block));
}

fn add_dots(sum: i32, a: vec4<u32>, b: vec4<u32>) -> i32 {
  return sum + dot4I8Packed(a.x, b.x) + dot4I8Packed(a.y, b.y) + dot4I8Packed(a.z, b.z) + dot4I8Packed(a.w, b.w);
}

// `total` is the sum of the codes of x that went into the dot product.
fn scaled_dot(dot: i32, total: Real, scaling: vec2<Real>) -> Real {
  if HAS_OFFSET {
    return scaling.x * Real(dot) + scaling.y * total;
  }
  if SIGN_BITS != 0u {
    return scaling.x * Real(dot);
  }
  return scaling.x * (Real(dot) - Real(ZERO_LEVEL) * total);
}

fn byte_product(weights: ByteBlock, x: ByteBlock) -> Real {
  let low = add_dots(0, weights.bytes.low, x.bytes.low);
  if HAS_HALVES {
    let high = add_dots(0, weights.bytes.high, x.bytes.high);
    return (scaled_dot(low, x.factors.z, weights.factors.xz) + scaled_dot(high, x.factors.w, weights.factors.yw)) * x.factors.x;
  }
  return scaled_dot(add_dots(low, weights.bytes.high, x.bytes.high), x.factors.y, weights.factors.xz) * x.factors.x;
}
