// A product of at most four rows with quantized weights. A workgroup takes a panel. Neighbouring
// threads have its rows, and each such set of threads has some of the blocks.

fn row_product(row: u32, column: u32, weights: Real4) -> Real {
  if row >= size(ROWS) {
    return ZERO;
  }
  return sum_of(x_read_pack(x_at(0u, INNER) + i32(row) * x_stride(ROWS), INNER, column) * weights);
}

fn run(group: u32) {
  let column = group * PANEL_ROWS + thread % PANEL_ROWS;
  var sums = Real4();
  for (var block = thread / PANEL_ROWS; block < size(INNER) / BLOCK_VALUES; block += THREADS / PANEL_ROWS) {
    let own = row_block(column, block);
    var terms = Real4();
    for (var step = 0u; step < 8u; step++) {
      let weights = decode_step(own, step);
      let at = block * BLOCK_VALUES + step * 4u;
      terms += Real4(
        row_product(0u, at, weights),
        row_product(1u, at, weights),
        row_product(2u, at, weights),
        row_product(3u, at, weights),
      );
    }
    sums += terms;
  }
  sums = team_sum(sums, Team(PANEL_ROWS, THREADS));
  if thread < PANEL_ROWS && column < size(COLUMNS) {
    write_sums(sums, out_at(column, COLUMNS), bias_at(column, COLUMNS), ROWS, 0u);
  }
}
