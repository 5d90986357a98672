// Reading quantized weights. This follows operand.wgsl for each operand that has some. `panel` is the
// index of a panel's first word, and `lane` a row of that.

// Up to four lines from the word `first` on. `count` is a constant.
fn $NAME_lines(first: u32, count: u32) -> vec4<u32> {
  var lines = vec4(0u);
  if count > 0u { lines.x = $NAME_word(first); }
  if count > 1u { lines.y = $NAME_word(first + PANEL_ROWS); }
  if count > 2u { lines.z = $NAME_word(first + 2u * PANEL_ROWS); }
  if count > 3u { lines.w = $NAME_word(first + 3u * PANEL_ROWS); }
  return lines;
}

fn $NAME_in_superblock(panel: u32, lane: u32, superblock: u32, number: u32) -> RowBlock {
  let start = panel + superblock * SUPERBLOCK_WORDS;
  var head = vec2($NAME_word(start + lane / select(2u, 4u, HEAD_BYTES == 1u)), 0u);
  if HEAD_BYTES == 4u {
    head.y = $NAME_word(start + lane / 2u + PANEL_ROWS / 2u);
  }
  let codes = start + lane + CODES_START + number * BITS * PANEL_ROWS;
  let lines = Steps($NAME_lines(codes, BITS), $NAME_lines(codes + 4u * PANEL_ROWS, max(BITS, 4u) - 4u));
  return RowBlock(head, lane, $NAME_lines(start + lane + FACTORS_START, FACTOR_LINES), lines, number);
}

fn $NAME_block(panel: u32, lane: u32, block: u32) -> RowBlock {
  return $NAME_in_superblock(panel, lane, block / BLOCKS, block % BLOCKS);
}

// Block `i` of a chunk. Past a row's `last` block, that one stands in.
fn $NAME_in_chunk(panel: u32, lane: u32, chunk: u32, last: u32, i: u32) -> RowBlock {
  return $NAME_in_superblock(panel, lane, min(chunk * (8u / BLOCKS) + i / BLOCKS, last / BLOCKS), i % BLOCKS);
}

fn $NAME_chunk(panel: u32, lane: u32, chunk: u32, last: u32) -> Chunk {
  return Chunk(
    $NAME_in_chunk(panel, lane, chunk, last, 0u),
    $NAME_in_chunk(panel, lane, chunk, last, 1u),
    $NAME_in_chunk(panel, lane, chunk, last, 2u),
    $NAME_in_chunk(panel, lane, chunk, last, 3u),
    $NAME_in_chunk(panel, lane, chunk, last, 4u),
    $NAME_in_chunk(panel, lane, chunk, last, 5u),
    $NAME_in_chunk(panel, lane, chunk, last, 6u),
    $NAME_in_chunk(panel, lane, chunk, last, 7u),
  );
}

// The panel that has a row, where the last level counts the panels.
fn $NAME_panel(row: u32) -> u32 {
  return u32($NAME_at(row / PANEL_ROWS, params.depth - 1u));
}

// The values of a row from `column`, which is a multiple of 4.
fn $NAME_from(row: u32, column: u32) -> Real4 {
  return decode_step($NAME_block($NAME_panel(row), row % PANEL_ROWS, column / BLOCK_VALUES), column % BLOCK_VALUES / 4u);
}
