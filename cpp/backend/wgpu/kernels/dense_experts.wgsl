// Dense weights, for experts.wgsl. Their last two levels are along a row, and the rows.

fn rows_here() -> u32 {
  return size(params.depth - 1u);
}

fn block_products(row: u32, block: u32, starts: vec4<i32>, wanted: vec4<bool>) -> Real4 {
  let start = weights_at(row, params.depth - 1u);
  var sums = Real4();
  for (var at = block * WIDTH; at < min(size(INNER), (block + 1u) * WIDTH); at += 4u) {
    sums += products(weights_read_pack(start, params.depth - 2u, at), starts, wanted, at);
  }
  return sums;
}
