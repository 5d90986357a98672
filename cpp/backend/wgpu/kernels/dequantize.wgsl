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
  let index = rows_load(rows_at(item, ROWS));
  let all_rows = U64(params.options.all_rows_low, params.options.all_rows_high);
  let row = add64(select(index, add64(index, all_rows), is_negative(index, INT64)), negate64(first));
  if row.y == 0u && row.x / PANEL_ROWS < size(params.depth - 1u) {
    let column = pack % (size(COLUMNS) / 4u) * 4u;
    out_write_pack(out_at(item, ROWS), COLUMNS, column, weights_from(row.x, column));
  }
}
