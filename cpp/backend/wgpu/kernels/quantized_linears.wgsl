// Fused products with quantized weights, which are shared out as in quantized_vector.wgsl. The last
// level has the words of a panel.

var<private> row: u32;
// Two numbers by which x is multiplied in turn; see ops/norm.h.
var<private> shrink: Real;
var<private> scale: Real;

fn find_norm() {
  var squares = team_sum(Real4(squares_of(row, ONE)), Team(1u, THREADS)).x;
  if !is_finite(squares) {
    shrink = NORM_SHRINK;
    squares = team_sum(Real4(squares_of(row, shrink)), Team(1u, THREADS)).x;
  }
  scale = 1 / sqrt(squares / Real(size(INNER)) + params.options.eps * shrink * shrink);
}

fn input_at(column: u32) -> array<Real4, 2> {
  var x = x_read_eight(start_of_x(row) + i32(column));
  if params.options.eps >= 0 {
    // A compiler must not multiply the two numbers first.
    x = array(opaque4(x[0] * shrink) * scale, opaque4(x[1] * shrink) * scale);
  }
  if params.options.has_factors != 0u {
    let factors = factors_read_eight(start_of_factors(row) + i32(column));
    x = array(x[0] * factors[0], x[1] * factors[1]);
  }
  return x;
}

fn chunk_of(panel: u32, lane: u32, chunk: u32, last: u32) -> Chunk {
  if product == 0u {
    return first_chunk(panel, lane, chunk, last);
  }
  if product == 1u {
    return second_chunk(panel, lane, chunk, last);
  }
  return third_chunk(panel, lane, chunk, last);
}

fn run(group: u32) {
  row = group % size(ROWS);
  shrink = ONE;
  if params.options.eps >= 0 {
    find_norm();
  }
  let tile = find_product(group / size(ROWS), PANEL_ROWS);
  let sum = row_product(u32(weights_start()) + tile * size(params.depth - 1u), thread % PANEL_ROWS);
  if thread < PANEL_ROWS && tile * PANEL_ROWS + thread < size(COLUMNS + product) {
    write_sum(row, tile * PANEL_ROWS + thread, sum);
  }
}
