// The input of quantized_row.wgsl, rounded to 8 bits.

var<workgroup> staged_codes: array<vec2<u32>, THREADS>;
var<workgroup> staged_factors: array<Real4, THREADS / 4u>;

fn stage(first: Real4, second: Real4) {
  let own = rounded(first, second);
  staged_codes[thread] = own.codes;
  if thread % 4u == 0u {
    staged_factors[thread / 4u] = own.factors;
  }
}

fn block_product(weights: RowBlock, block: u32) -> Real {
  let at = 4u * block;
  let bytes = Steps(vec4(staged_codes[at], staged_codes[at + 1u]), vec4(staged_codes[at + 2u], staged_codes[at + 3u]));
  return byte_product(byte_block(weights), ByteBlock(bytes, staged_factors[block]));
}
