// The dense weights of linears.wgsl. Neighbouring threads share a column.

const WIDTH = 32u;
const TILE = THREADS / WIDTH;

fn column_in_tile() -> u32 {
  return thread / WIDTH;
}

fn column_team() -> Team {
  return Team(1u, WIDTH);
}

fn leads_team() -> bool {
  return thread % WIDTH == 0u;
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
