// Quantized weights, for experts.wgsl.

fn rows_here() -> u32 {
  return size(params.depth - 1u) * PANEL_ROWS;
}

fn block_products(row: u32, block: u32, starts: vec4<i32>, wanted: vec4<bool>) -> Real4 {
  let own = row_block(row, block);
  var sums = Real4();
  for (var step = 0u; step < 8u; step++) {
    sums += products(decode_step(own, step), starts, wanted, block * BLOCK_VALUES + step * 4u);
  }
  return sums;
}
