// Products with chosen experts' quantized weights. A workgroup takes one place and 32 columns.
// Neighbouring ones have neighbouring places, so they find an expert that they share in the cache.

var<private> x_start: i32;

fn input_at(column: u32) -> array<Real4, 2> {
  return x_read_eight(x_start + i32(column));
}

fn chunk_of(panel: u32, lane: u32, chunk: u32, last: u32) -> Chunk {
  return weights_chunk(panel, lane, chunk, last);
}

fn run(own_group: u32) {
  let group = params.options.first_group + own_group;
  let count = size(SLOTS) * size(SLOTS + 1u);
  let pair = pair_at(group % count);
  let expert = expert_of(pair);
  let first_column = group / count * WIDTH;
  let rows_here = size(params.depth - 1u) * PANEL_ROWS;
  // A row before those here wraps round to a large number.
  let first_row = expert * size(COLUMNS) + first_column - params.options.first_panel * WIDTH;
  if first_row >= rows_here && first_row + (WIDTH - 1u) >= rows_here {
    return;
  }
  let row = first_row + thread % WIDTH;
  let column = first_column + thread % WIDTH;
  x_start = x_at(pair, SLOTS);
  var sum = row_product(weights_panel(min(row, rows_here - 1u)), row % PANEL_ROWS);
  if thread < WIDTH && column < size(COLUMNS) && row < rows_here {
    if params.options.has_bias != 0u {
      sum += bias_read(bias_at(expert, EXPERTS) + i32(column));
    }
    out_write(out_at(pair, SLOTS) + i32(column), activate(sum));
  }
}
