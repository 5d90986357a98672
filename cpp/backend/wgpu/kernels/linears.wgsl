// Products of up to four rows, fused with what comes before and after them; see ops/fused.h. A file
// for the kind of weights follows, which has TILE, and sums_of() for a thread's share of one column.

const INNER = 0u;
const ROWS = 1u;
// This level and the next two have the columns of each product.
const COLUMNS = 2u;

// Which weights this workgroup has.
var<private> product: u32;
// For each row, two numbers by which x is multiplied in turn; see ops/norm.h.
var<private> shrinks: Real4;
var<private> scales: Real4;

fn start_of_x(row: u32) -> i32 {
  return x_at(0u, params.depth) + i32(row) * x_stride(ROWS);
}

fn squares_of(row: u32, shrink: Real) -> Real {
  var sums = Real4();
  for (var at = thread * 4u; row < size(ROWS) && at < size(INNER); at += THREADS * 4u) {
    let x = x_read_pack(start_of_x(row), INNER, at) * shrink;
    sums = fma(x, x, sums);
  }
  return sum_of(sums);
}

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
    x *= factors_read_pack(factors_at(0u, params.depth) + i32(row) * factors_stride(ROWS), INNER, at);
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

// Where this workgroup's weights start in their binding.
fn weights_start() -> i32 {
  let last = params.depth;
  return select(select(third_at(0u, last), second_at(0u, last), product == 1u), first_at(0u, last), product == 0u);
}

fn run(group: u32) {
  shrinks = Real4(ONE);
  scales = Real4(ONE);
  if params.options.eps >= 0 {
    find_norms();
  }
  var tile = group;
  var start = 0u;
  for (product = 0u; product < 2u && tile >= ceil_div(size(COLUMNS + product), TILE); product++) {
    tile -= ceil_div(size(COLUMNS + product), TILE);
    start += size(ROWS) * size(COLUMNS + product);
  }
  let columns = size(COLUMNS + product);
  let column = tile * TILE + column_in_tile();
  var sums = team_sum(sums_of(min(column, columns - 1u)), column_team());
  for (var row = 0u; leads_team() && column < columns && row < size(ROWS); row++) {
    let at = i32(start + row * columns + column);
    var result = sums.x;
    if product == 0u {
      result = activate(result);
    }
    if params.options.adds != 0u {
      result += addend_read(addend_at(0u, params.depth) + at);
    }
    out_write(out_at(0u, params.depth) + at, result);
    sums = sums.yzwx;
  }
}
