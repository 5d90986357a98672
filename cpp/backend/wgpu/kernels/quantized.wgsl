// Decoding quantized weights, whose layout ops/quantized.h describes. The operand `weights` is
// words. Its last two levels are the words of a panel, and the panels.

const PANEL_ROWS = 32u;
const BLOCK_VALUES = 32u;

// `Codes` and `Scales` of ops/quantized.h. shader.cpp writes UNEVEN_LEVELS and FLOAT4_LEVELS.
const AFFINE = 0u;
const UNEVEN = 1u;
const SCALE_AND_OFFSET = 1u;
const POWER = 2u;
const BLOCK_FACTORS = 3u;
const SIGNED_BLOCK_FACTORS = 4u;
const HALF_BLOCK_FACTORS = 5u;
const SMALL_HALF_BLOCK_FACTORS = 6u;
const HALF_BLOCK_PAIRS = 7u;

// One block of one row.
struct RowBlock {
  // The row's word in the first line of codes.
  codes: i32,
  // For each half of the block.
  scales: vec2<f32>,
  offsets: vec2<f32>,
  zero: f32,
}

fn line(first: i32, number: u32) -> u32 {
  return weights_load(first + i32(number * PANEL_ROWS)).x;
}

// As scale_factor_of() and offset_factor_of() of ops/quantized.h, less the bias: those of the scale of
// each half of a block, and then those of the offset.
fn factors_of(lines: i32, block: u32, rest: u32) -> vec4<i32> {
  let scales = params.options.scales;
  if scales == BLOCK_FACTORS {
    let byte = extractBits(line(lines, block / 4u), block % 4u * 8u, 8u);
    return vec2<i32>(vec2(byte & 63u, (byte >> 6u) | (extractBits(line(lines, 2u), block * 4u, 4u) << 2u))).xxyy;
  }
  if scales == SIGNED_BLOCK_FACTORS {
    return vec4(i32(extractBits(line(lines, 0u), 4u * block, 4u) | (extractBits(rest, 2u * block, 2u) << 4u)) - 32);
  }
  let places = vec2(0u, 8u) + block % 2u * 16u;
  if scales == SMALL_HALF_BLOCK_FACTORS {
    let low = (vec2(line(lines, block / 2u % 2u)) >> (places + block / 4u * 4u)) & vec2(15u);
    let high = (vec2(line(lines, 2u)) >> (places + block / 2u * 2u)) & vec2(3u);
    return (vec2<i32>(low | (high << vec2(4u))) - 32).xyxy;
  }
  let bytes = ((vec2(line(lines, block / 2u)) >> places) & vec2(255u)).xyxy;
  if scales == HALF_BLOCK_PAIRS {
    return vec4<i32>((bytes >> vec4(0u, 0u, 4u, 4u)) & vec4(15u));
  }
  return vec4<i32>(bytes ^ vec4(128u)) - 128;
}

fn row_block(row: u32, block: u32) -> RowBlock {
  let o = params.options;
  let has_factors = o.scales >= BLOCK_FACTORS;
  let has_offset = o.scales == SCALE_AND_OFFSET || o.scales == BLOCK_FACTORS || o.scales == HALF_BLOCK_PAIRS;
  let own = select(0u, block % 8u, has_factors);
  let lane = row % PANEL_ROWS;
  let superblock = select(block, block / 8u, has_factors);
  let start = weights_at(row / PANEL_ROWS, params.depth - 1u) + i32(superblock * o.superblock_words);
  var head: vec2<f32>;
  var rest = 0u;
  if o.scales == POWER {
    let byte = extractBits(weights_load(start + i32(lane / 4u)).x, lane % 4u * 8u, 8u);
    head = vec2(bitcast<f32>(select((byte - 1u) << 23u, (byte + 1u) << 21u, byte < 2u)), 0.0);
  } else {
    let first = start + i32(lane / 2u);
    let second = first + select(0, i32(PANEL_ROWS / 2u), o.factors_start == PANEL_ROWS);
    let halves = (vec2(weights_load(first).x, weights_load(second).x) >> vec2(lane % 2u * 16u)) & vec2(0xffffu);
    head = widen(Bits(halves.xyxy, vec4(0u)), FLOAT16).xy;
    rest = halves.y;
  }
  var both = select(vec4(head.xx, 0.0, 0.0), head.xxyy, has_offset);
  if has_factors {
    both *= vec4<f32>(factors_of(start + i32(o.factors_start + lane), own, rest) * vec4(1, 1, -1, -1));
  }
  let middle = select(select(16u, 128u, o.codes == UNEVEN), 1u << (o.bits - 1u), o.codes == AFFINE);
  let codes = start + i32(o.codes_start + own * o.bits * PANEL_ROWS + lane);
  return RowBlock(codes, both.xy, both.zw, select(f32(middle), 0.0, has_offset));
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
  var levels = unpack4xU8(codes_of(block.codes, step));
  if params.options.codes != AFFINE {
    let table = select(FLOAT4_LEVELS, UNEVEN_LEVELS, params.options.codes == UNEVEN);
    let is_odd_word = (levels & vec4(4u)) != vec4(0u);
    let words = select(select(table.xxxx, table.yyyy, is_odd_word), select(table.zzzz, table.wwww, is_odd_word), levels >= vec4(8u));
    levels = (words >> (levels % 4u * 8u)) & vec4(255u);
  }
  let own = select(vec2(block.scales.x, block.offsets.x), vec2(block.scales.y, block.offsets.y), step >= 4u);
  return own.x * (Real4(levels) - block.zero) + own.y;
}

// The values of a row from `column`, which is a multiple of 4.
fn weights_from(row: u32, column: u32) -> Real4 {
  return decode_step(row_block(row, column / BLOCK_VALUES), column % BLOCK_VALUES / 4u);
}
