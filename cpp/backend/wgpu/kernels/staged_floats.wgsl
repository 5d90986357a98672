// The input of quantized_row.wgsl, for a device without dot products of bytes. It is not rounded.

var<workgroup> staged: array<Real4, 2u * THREADS>;

fn stage(first: Real4, second: Real4) {
  staged[2u * thread] = first;
  staged[2u * thread + 1u] = second;
}

fn half_product(levels: vec4<u32>, scaling: vec2<Real>, at: u32) -> Real4 {
  return values_of(levels.x, scaling) * staged[at] + values_of(levels.y, scaling) * staged[at + 1u]
    + values_of(levels.z, scaling) * staged[at + 2u] + values_of(levels.w, scaling) * staged[at + 3u];
}

fn block_product(weights: RowBlock, block: u32) -> Real {
  let levels = levels_of(weights);
  let scales = scales_of(weights);
  return sum_of(half_product(levels.low, scales.xz, 8u * block) + half_product(levels.high, scales.yw, 8u * block + 4u));
}
