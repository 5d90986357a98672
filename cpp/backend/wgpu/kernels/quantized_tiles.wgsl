// A workgroup makes one tile of a product with quantized weights, on a device without dot products of
// bytes. x is not rounded.

fn run(group: u32) {
  let column_tiles = ceil_div(size(COLUMNS), TILE);
  let first_column = group % column_tiles * TILE;
  let first_row = group / column_tiles * TILE;
  // What this thread decodes into the right tile.
  let fetched_row = min(first_column + thread % TILE, size(COLUMNS) - 1u);
  let fetched_step = thread / TILE * 4u;

  var totals = Block();
  for (var first = 0u; first < size(INNER); first += BLOCK_LENGTH) {
    var sums = Block();
    for (var step = first; step < min(size(INNER), first + BLOCK_LENGTH); step += STEPS) {
      x_fetch(LEFT, x_at(0u, INNER), INNER, step, ROWS, first_row);
      put(RIGHT + fetched_step * PITCH + thread % TILE, PITCH, weights_from(fetched_row, step + fetched_step));
      workgroupBarrier();
      sums = multiply_tiles(sums);
      workgroupBarrier();
    }
    totals = add_blocks(totals, sums);
  }

  for (var row = first_row + own_row(); row < min(size(ROWS), first_row + own_row() + 4u); row++) {
    write_sums(totals[0], out_at(row, ROWS), bias_at(row, ROWS), COLUMNS, first_column + own_column());
    totals = rotate(totals, Real4());
  }
}
