// Decoding quantized weights, whose layout ops/quantized.h describes. The operand `weights` is
// words. Its last two levels are the words of a panel, and the panels.

const PANEL_ROWS = 32u;
const BLOCK_VALUES = 32u;

// One block of one row.
struct RowBlock {
  // The row's word in the first line of codes.
  codes: i32,
  // For each half of the block.
  scales: vec2<f32>,
  offset: f32,
}

fn line(first: i32, number: u32) -> u32 {
  return weights_load(first + i32(number * PANEL_ROWS)).x;
}

fn row_block(row: u32, block: u32) -> RowBlock {
  let o = params.options;
  let own = block & (o.blocks - 1u);
  let lane = row % PANEL_ROWS;
  let superblock = select(block, block / 8u, o.blocks > 1u);
  let start = weights_at(row / PANEL_ROWS, params.depth - 1u) + i32(superblock * o.superblock_words);
  let factors = start + i32(o.factors_start + lane);
  let first = start + i32(lane / 2u);
  let words = vec2(weights_load(first).x, weights_load(first + i32(o.has_offset * PANEL_ROWS / 2u)).x);
  let halves = widen(Bits((words.xyxy >> vec4(lane % 2u * 16u)) & vec4(0xffffu), vec4(0u)), FLOAT16);
  var scales = halves.xx;
  var offset = select(0.0, halves.y, o.has_offset != 0u);
  if o.blocks > 1u && o.has_offset != 0u {
    let byte = extractBits(line(factors, own / 4u), own % 4u * 8u, 8u);
    scales *= f32(byte & 63u);
    offset *= -f32((byte >> 6u) | (extractBits(line(factors, 2u), own * 4u, 4u) << 2u));
  } else if o.blocks > 1u {
    let word = line(factors, own / 2u) >> (own % 2u * 16u);
    scales *= vec2<f32>(bitcast<vec2<i32>>(vec2(word << 24u, word << 16u)) >> vec2(24u));
  }
  return RowBlock(start + i32(o.codes_start + own * o.bits * PANEL_ROWS + lane), scales, offset);
}

// The `count` bits at `first` in each byte.
fn of_each_byte(word: u32, first: u32, count: u32) -> u32 {
  return (word >> first) & (((1u << count) - 1u) * 0x01010101u);
}

// As codes_of() of ops/quantized.h.
fn codes_of(lines: i32, step: u32) -> u32 {
  let bits = params.options.bits;
  if step < bits {
    return of_each_byte(line(lines, step), 0u, bits);
  }
  let spare = 8u - bits;
  let first = (step - bits) * bits;
  let number = (first * params.options.spare_reciprocal) >> 8u;
  let skipped = first - number * spare;
  var done = min(spare - skipped, bits);
  var codes = of_each_byte(line(lines, number), bits + skipped, done);
  for (var next = number + 1u; done < bits; next++) {
    codes |= of_each_byte(line(lines, next), bits, min(spare, bits - done)) << done;
    done += spare;
  }
  return codes;
}

// The four values of one of a block's eight steps.
fn decode_step(block: RowBlock, step: u32) -> Real4 {
  let o = params.options;
  let codes = codes_of(block.codes, step);
  let zero = select(1u << (o.bits - 1u), 0u, o.has_offset != 0u);
  let scale = select(block.scales.x, block.scales.y, step >= 4u);
  return scale * (Real4(unpack4xU8(codes)) - f32(zero)) + block.offset;
}

// The values of a row from `column`, which is a multiple of 4.
fn weights_from(row: u32, column: u32) -> Real4 {
  return decode_step(row_block(row, column / BLOCK_VALUES), column % BLOCK_VALUES / 4u);
}
