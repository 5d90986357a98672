// Multiplies two tiles in workgroup memory. A workgroup makes 64 by 64 results, and each thread
// keeps 4 by 4 of them in registers. A tile holds 16 steps of the inner axis.

const TILE = 64u;
const STEPS = 16u;
// Sums of this many terms are taken apart and then added, which bounds their rounding errors.
const BLOCK_LENGTH = 256u;
// Rows are padded so that threads that write down a column use different memory banks.
const PITCH = TILE + 4u;
const LEFT = 0u;
const RIGHT = STEPS * PITCH;

// The left tile and then the right one, each as [step][row or column].
var<workgroup> tiles: array<Real, 2u * STEPS * PITCH>;

// A thread's results, row by row.
alias Block = array<Real4, 4>;

fn own_row() -> u32 {
  return thread / 16u * 4u;
}

fn own_column() -> u32 {
  return thread % 16u * 4u;
}

// The pack that a thread brings into a tile. It is at `position` along `level`, and at
// `cross_position` along `cross_level`. In the tile its elements start at `slot`, `spacing` apart.
struct Fetch {
  level: u32,
  position: u32,
  cross_level: u32,
  cross_position: u32,
  slot: u32,
  spacing: u32,
}

// For the tile that starts at `first_step` of the `inner` level and at `first` of the `outer` one.
// Packs lie along the inner level if that is the contiguous one.
fn plan_fetch(inner: u32, first_step: u32, outer: u32, first: u32, along_inner: bool) -> Fetch {
  if along_inner {
    let step = thread % 4u * 4u;
    return Fetch(inner, first_step + step, outer, first + thread / 4u, step * PITCH + thread / 4u, PITCH);
  }
  let step = thread / 16u;
  return Fetch(outer, first + own_column(), inner, first_step + step, step * PITCH + own_column(), 1u);
}

fn put(slot: u32, spacing: u32, values: Real4) {
  tiles[slot] = values.x;
  tiles[slot + spacing] = values.y;
  tiles[slot + 2u * spacing] = values.z;
  tiles[slot + 3u * spacing] = values.w;
}

fn four_from(slot: u32) -> Real4 {
  return Real4(tiles[slot], tiles[slot + 1u], tiles[slot + 2u], tiles[slot + 3u]);
}

// `sums` plus this thread's block of the tiles' product.
fn multiply_tiles(sums: Block) -> Block {
  var block = sums;
  for (var step = 0u; step < STEPS; step++) {
    let left = four_from(LEFT + step * PITCH + own_row());
    let right = four_from(RIGHT + step * PITCH + own_column());
    block[0] = fma(left.xxxx, right, block[0]);
    block[1] = fma(left.yyyy, right, block[1]);
    block[2] = fma(left.zzzz, right, block[2]);
    block[3] = fma(left.wwww, right, block[3]);
  }
  return block;
}

fn add_blocks(a: Block, b: Block) -> Block {
  return Block(a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]);
}

// Moves each row up by one. A loop that reads row 0 and then calls this visits every row, where an
// index that varies would move the block out of registers.
fn rotate(block: Block, last: Real4) -> Block {
  return Block(block[1], block[2], block[3], last);
}
