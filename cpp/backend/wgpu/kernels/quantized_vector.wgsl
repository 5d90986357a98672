// A product of a few rows with quantized weights. Neighbouring workgroups have the same panel, which
// they then find in the cache.

var<private> x_start: i32;

fn input_at(column: u32) -> array<Real4, 2> {
  return x_read_eight(x_start + i32(column));
}

fn chunk_of(panel: u32, lane: u32, chunk: u32, last: u32) -> Chunk {
  return weights_chunk(panel, lane, chunk, last);
}

fn run(group: u32) {
  let row = group % size(ROWS);
  let column = group / size(ROWS) * PANEL_ROWS + thread % PANEL_ROWS;
  x_start = x_at(row, ROWS);
  var sum = row_product(weights_panel(column), thread % PANEL_ROWS);
  if thread < PANEL_ROWS && column < size(COLUMNS) {
    let at = out_at(row, ROWS) + i32(column);
    if params.options.adds != 0u {
      sum += out_read(at);
    }
    if params.options.has_bias != 0u {
      sum += bias_read(bias_at(column, COLUMNS));
    }
    out_write(at, activate(sum));
  }
}
