// What the fused products share; see ops/fused.h.

const INNER = 0u;
const ROWS = 1u;
// This level and the next two have the columns of each product.
const COLUMNS = 2u;

// Which weights this workgroup has, and where their product starts in the output.
var<private> product: u32;
var<private> product_start: u32;

// Finds the product that has a tile of this width, and gives the tile's number there.
fn find_product(number: u32, width: u32) -> u32 {
  var tile = number;
  for (product = 0u; product < 2u && tile >= ceil_div(size(COLUMNS + product), width); product++) {
    tile -= ceil_div(size(COLUMNS + product), width);
    product_start += size(ROWS) * size(COLUMNS + product);
  }
  return tile;
}

// Where this workgroup's weights start in their binding.
fn weights_start() -> i32 {
  let last = params.depth;
  return select(select(third_at(0u, last), second_at(0u, last), product == 1u), first_at(0u, last), product == 0u);
}

fn start_of_x(row: u32) -> i32 {
  return x_at(0u, params.depth) + i32(row) * x_stride(ROWS);
}

fn start_of_factors(row: u32) -> i32 {
  return factors_at(0u, params.depth) + i32(row) * factors_stride(ROWS);
}

fn squares_of(row: u32, shrink: Real) -> Real {
  var sums = Real4();
  for (var at = thread * 4u; row < size(ROWS) && at < size(INNER); at += THREADS * 4u) {
    let x = x_read_pack(start_of_x(row), INNER, at) * shrink;
    sums = fma(x, x, sums);
  }
  return sum_of(sums);
}

fn write_sum(row: u32, column: u32, sum: Real) {
  let at = i32(product_start + row * size(COLUMNS + product) + column);
  var result = sum;
  if product == 0u {
    result = activate(result);
  }
  if params.options.adds != 0u {
    result += addend_read(addend_at(0u, params.depth) + at);
  }
  out_write(out_at(0u, params.depth) + at, result);
}
