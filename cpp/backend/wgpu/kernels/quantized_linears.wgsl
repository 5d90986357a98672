// The quantized weights of linears.wgsl, which are shared out as in quantized_vector.wgsl.

const TILE = PANEL_ROWS;

fn column_in_tile() -> u32 {
  return thread % PANEL_ROWS;
}

fn column_team() -> Team {
  return Team(PANEL_ROWS, THREADS);
}

fn leads_team() -> bool {
  return thread < PANEL_ROWS;
}

// These two stand for the operand that quantized.wgsl reads. The last level has the words of a panel.

fn weights_load(index: i32) -> U64 {
  if product == 0u {
    return first_load(index);
  }
  if product == 1u {
    return second_load(index);
  }
  return third_load(index);
}

fn weights_at(panel: u32, level: u32) -> i32 {
  return weights_start() + i32(panel * size(level));
}

fn sums_of(column: u32) -> Real4 {
  var sums = Real4();
  for (var block = thread / PANEL_ROWS; block < size(INNER) / BLOCK_VALUES; block += THREADS / PANEL_ROWS) {
    let own = row_block(column, block);
    var terms = Real4();
    for (var step = 0u; step < 8u; step++) {
      terms += products_with(decode_step(own, step), block * BLOCK_VALUES + step * 4u);
    }
    sums += terms;
  }
  return sums;
}
