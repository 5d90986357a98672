// Fused products of up to four rows with dense weights. Neighbouring threads share a column.

const WIDTH = 32u;
const TILE = THREADS / WIDTH;

// For each row, two numbers by which x is multiplied in turn; see ops/norm.h.
var<private> shrinks: Real4;
var<private> scales: Real4;

fn all_squares() -> Real4 {
  let own = Real4(squares_of(0u, shrinks.x), squares_of(1u, shrinks.y), squares_of(2u, shrinks.z), squares_of(3u, shrinks.w));
  return team_sum(own, Team(1u, THREADS));
}

fn find_norms() {
  var squares = all_squares();
  let fits = vec4(is_finite(squares.x), is_finite(squares.y), is_finite(squares.z), is_finite(squares.w));
  if !all(fits) {
    shrinks = select(Real4(NORM_SHRINK), shrinks, fits);
    squares = all_squares();
  }
  scales = 1 / sqrt(squares / Real(size(INNER)) + params.options.eps * shrinks * shrinks);
}

fn row_product(row: u32, at: u32, shrink: Real, scale: Real, weights: Real4) -> Real {
  if row >= size(ROWS) {
    return ZERO;
  }
  // A compiler must not multiply the two numbers first.
  var x = opaque4(x_read_pack(start_of_x(row), INNER, at) * shrink) * scale;
  if params.options.has_factors != 0u {
    x *= factors_read_pack(start_of_factors(row), INNER, at);
  }
  return sum_of(x * weights);
}

// The product of each row of the input with a pack of one column's weights.
fn products_with(weights: Real4, at: u32) -> Real4 {
  return Real4(
    row_product(0u, at, shrinks.x, scales.x, weights),
    row_product(1u, at, shrinks.y, scales.y, weights),
    row_product(2u, at, shrinks.z, scales.z, weights),
    row_product(3u, at, shrinks.w, scales.w, weights),
  );
}

fn sums_of(column: u32) -> Real4 {
  let start = weights_start() + i32(column * size(INNER));
  var sums = Real4();
  for (var at = thread % WIDTH * 4u; at < size(INNER); at += WIDTH * 4u) {
    var weights: Real4;
    if product == 0u {
      weights = first_read_pack(start, INNER, at);
    } else if product == 1u {
      weights = second_read_pack(start, INNER, at);
    } else {
      weights = third_read_pack(start, INNER, at);
    }
    sums += products_with(weights, at);
  }
  return sums;
}

fn run(group: u32) {
  shrinks = Real4(ONE);
  scales = Real4(ONE);
  if params.options.eps >= 0 {
    find_norms();
  }
  let column = find_product(group, TILE) * TILE + thread / WIDTH;
  let columns = size(COLUMNS + product);
  var sums = team_sum(sums_of(min(column, columns - 1u)), Team(1u, WIDTH));
  for (var row = 0u; thread % WIDTH == 0u && column < columns && row < size(ROWS); row++) {
    write_sum(row, column, sums.x);
    sums = sums.yzwx;
  }
}
