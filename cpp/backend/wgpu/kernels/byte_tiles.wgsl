// A workgroup makes 64 by 64 results of a product with quantized weights, by dot products of bytes.
// x is as round_blocks.wgsl leaves it. Each thread keeps 4 by 4 results, and stages one of the four
// blocks of each line that are multiplied in a turn.

const TILE = 64u;
const TURN = THREADS / TILE;

// For x and then the weights, the three packs of each block.
var<workgroup> staged: array<vec4<u32>, 6u * THREADS>;

fn stage(side: u32, slot: u32, block: ByteBlock) {
  staged[side * 3u * THREADS + slot] = block.bytes.low;
  staged[(side * 3u + 1u) * THREADS + slot] = block.bytes.high;
  staged[(side * 3u + 2u) * THREADS + slot] = bitcast<vec4<u32>>(block.factors);
}

fn staged_block(side: u32, slot: u32) -> ByteBlock {
  let at = side * 3u * THREADS + slot;
  return ByteBlock(Steps(staged[at], staged[at + THREADS]), bitcast<Real4>(staged[at + 2u * THREADS]));
}

fn row_products(columns: array<ByteBlock, 4>, slot: u32) -> Real4 {
  let x = staged_block(0u, slot);
  return Real4(byte_product(columns[0], x), byte_product(columns[1], x), byte_product(columns[2], x), byte_product(columns[3], x));
}

fn run(group: u32) {
  let row_tiles = ceil_div(size(ROWS), TILE);
  let first_row = group % row_tiles * TILE;
  let first_column = group / row_tiles * TILE;
  let blocks = size(INNER) / BLOCK_VALUES;
  let line = thread % TILE;
  let x_blocks = min(first_row + line, size(ROWS) - 1u) * blocks;
  let fetched = min(first_column + line, size(COLUMNS) - 1u);
  let panel = weights_panel(fetched);
  let own_row = thread / 16u * 4u;

  var sums: array<Real4, 4>;
  for (var first = 0u; first < blocks; first += TURN) {
    let block = min(first + thread / TILE, blocks - 1u);
    let at = (x_blocks + block) * 3u;
    stage(0u, thread, ByteBlock(Steps(x_pack(at), x_pack(at + 1u)), bitcast<Real4>(x_pack(at + 2u))));
    // The columns that threads read together are neighbours here, and so lie in different banks.
    stage(1u, thread - line + line % 4u * 16u + line / 4u, byte_block(weights_block(panel, fetched % PANEL_ROWS, block)));
    workgroupBarrier();
    for (var turn = 0u; turn < min(TURN, blocks - first) && first_row + own_row < size(ROWS); turn++) {
      let slot = turn * TILE + thread % 16u;
      let columns = array(staged_block(1u, slot), staged_block(1u, slot + 16u), staged_block(1u, slot + 32u), staged_block(1u, slot + 48u));
      sums[0] += row_products(columns, turn * TILE + own_row);
      sums[1] += row_products(columns, turn * TILE + own_row + 1u);
      sums[2] += row_products(columns, turn * TILE + own_row + 2u);
      sums[3] += row_products(columns, turn * TILE + own_row + 3u);
    }
    workgroupBarrier();
  }

  for (var row = first_row + own_row; row < min(size(ROWS), first_row + own_row + 4u); row++) {
    write_sums(sums[0], out_at(row, ROWS), bias_at(row, ROWS), COLUMNS, first_column + thread % 16u * 4u);
    sums = array(sums[1], sums[2], sums[3], Real4());
  }
}
