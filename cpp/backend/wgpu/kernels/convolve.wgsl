// A workgroup makes one tile of the product of some filters with the patches of their input. The
// patches go straight from the input into the tile.

fn patch_value(source: i32, output: u32, term: u32) -> Real {
  let position = position_of(output, term);
  if term >= size(TERMS) || output >= size(COLUMNS) * size(ROWS) || !is_inside(position) {
    return Real();
  }
  let channel = term / (params.options.taps.x * params.options.taps.y);
  return input_at(source + i32(channel) * x_stride(CHANNELS), position);
}

fn run(group: u32) {
  let outputs = size(COLUMNS) * size(ROWS);
  let column_tiles = ceil_div(outputs, TILE);
  let row_tiles = ceil_div(size(FILTERS), TILE);
  let column = group % column_tiles * TILE + own_column();
  let first_row = group / column_tiles % row_tiles * TILE;
  let image = group / column_tiles / row_tiles;
  let source = x_at(image, GROUPS);
  let weights = weight_at(image, GROUPS);

  var totals = Block();
  for (var first = 0u; first < size(TERMS); first += BLOCK_LENGTH) {
    var sums = Block();
    for (var step = first; step < min(size(TERMS), first + BLOCK_LENGTH); step += STEPS) {
      weight_fetch(LEFT, weights, TERMS, step, FILTERS, first_row);
      let term = step + thread / 16u;
      let values = Real4(
        patch_value(source, column, term),
        patch_value(source, column + 1u, term),
        patch_value(source, column + 2u, term),
        patch_value(source, column + 3u, term),
      );
      put(RIGHT + thread / 16u * PITCH + own_column(), 1u, values);
      workgroupBarrier();
      sums = multiply_tiles(sums);
      workgroupBarrier();
    }
    totals = add_blocks(totals, sums);
  }

  for (var row = first_row + own_row(); row < min(size(FILTERS), first_row + own_row() + 4u); row++) {
    let plane = image * size(FILTERS) + row;
    let results = totals[0] + bias_of(plane);
    for (var lane = 0u; lane < 4u && column + lane < outputs; lane++) {
      out_write(out_at(plane * outputs + column + lane, COLUMNS), activate(results[lane]));
    }
    totals = rotate(totals, Real4());
  }
}
