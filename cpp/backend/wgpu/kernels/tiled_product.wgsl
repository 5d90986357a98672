// A workgroup makes one part of one tile of a matrix product.

fn run(group: u32) {
  let column_tiles = ceil_div(size(COLUMNS), TILE);
  let row_tiles = ceil_div(size(ROWS), TILE);
  let first_column = group % column_tiles * TILE;
  let first_row = group / column_tiles % row_tiles * TILE;
  let part = group / column_tiles / row_tiles % parts_here();
  let matrix = group / column_tiles / row_tiles / parts_here();
  let a_start = a_at(matrix, BATCH);
  let b_start = b_at(matrix, BATCH);
  let end = min(size(INNER), (part + 1u) * params.options.part_length);

  var totals = Block();
  for (var first = part * params.options.part_length; first < end; first += BLOCK_LENGTH) {
    var sums = Block();
    for (var step = first; step < min(end, first + BLOCK_LENGTH); step += STEPS) {
      a_fetch(LEFT, a_start, INNER, step, ROWS, first_row);
      b_fetch(RIGHT, b_start, INNER, step, COLUMNS, first_column);
      workgroupBarrier();
      sums = multiply_tiles(sums);
      workgroupBarrier();
    }
    totals = add_blocks(totals, sums);
  }

  let column = first_column + own_column();
  for (var row = first_row + own_row(); row < min(size(ROWS), first_row + own_row() + 4u); row++) {
    let results = finish(totals[0], bias_at(row, ROWS), COLUMNS, column);
    out_write_pack(out_start(matrix, part) + i32(row) * out_stride(ROWS), COLUMNS, column, results);
    totals = rotate(totals, Real4());
  }
}
