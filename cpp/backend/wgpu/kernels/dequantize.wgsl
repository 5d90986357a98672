// Rows of quantized weights. A thread takes four values, if their panel is in this dispatch.

const COLUMNS = 0u;
const ROWS = 1u;

fn run(group: u32) {
  let pack = group * THREADS + thread;
  let item = pack / (size(COLUMNS) / 4u);
  if item >= size(ROWS) {
    return;
  }
  let first = multiply_wide(params.options.first_panel, PANEL_ROWS);
  let row = add64(rows_load(rows_at(item, ROWS)), negate64(first));
  if row.y == 0u && row.x / PANEL_ROWS < size(params.depth - 1u) {
    let column = pack % (size(COLUMNS) / 4u) * 4u;
    out_write_pack(out_at(item, ROWS), COLUMNS, column, weights_from(row.x, column));
  }
}
