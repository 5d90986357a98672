// Decoding quantized weights, whose layout ops/quantized.h describes. shader.cpp adds the constants of
// their `Encoding` and codes_of(), and weights.wgsl reads them.

const PANEL_ROWS = 32u;
const BLOCK_VALUES = 32u;

// `Scales` of ops/quantized.h.
const POWER = 2u;
const BLOCK_FACTORS = 3u;
const SIGNED_BLOCK_FACTORS = 4u;
const SMALL_HALF_BLOCK_FACTORS = 6u;
const HALF_BLOCK_PAIRS = 7u;

// Where the parts of a superblock start, and its size, in words.
const FACTORS_START = HEAD_BYTES * PANEL_ROWS / 4u;
const CODES_START = FACTORS_START + FACTOR_LINES * PANEL_ROWS;
const SUPERBLOCK_WORDS = CODES_START + BLOCKS * BITS * PANEL_ROWS;

// A word for each of a block's steps, or its lines.
struct Steps {
  low: vec4<u32>,
  high: vec4<u32>,
}

// One block of one row, as it was loaded.
struct RowBlock {
  // The words that have the fields of its head, and the row's place in its panel.
  head: vec2<u32>,
  lane: u32,
  factors: vec4<u32>,
  lines: Steps,
  // Within its superblock.
  number: u32,
}

// As scale_factor_of() and offset_factor_of() of ops/quantized.h: those of the scale of each half of
// a block, and then those of the offset.
fn factors_of(lines: vec4<u32>, number: u32, rest: u32) -> vec4<u32> {
  if SCALES == BLOCK_FACTORS {
    let byte = select(lines.x, lines.y, number >= 4u) >> (number % 4u * 8u);
    return vec2(byte & 63u, extractBits(byte, 6u, 2u) | (extractBits(lines.z, number * 4u, 4u) << 2u)).xxyy;
  }
  if SCALES == SIGNED_BLOCK_FACTORS {
    return vec4(extractBits(lines.x, 4u * number, 4u) | (extractBits(rest, 2u * number, 2u) << 4u));
  }
  let places = vec2(0u, 8u) + number % 2u * 16u;
  let lower = select(lines.xz, lines.yw, number % 4u >= 2u);
  if SCALES == SMALL_HALF_BLOCK_FACTORS {
    let low = (lower.xx >> (places + number / 4u * 4u)) & vec2(15u);
    let high = (lines.zz >> (places + number / 2u * 2u)) & vec2(3u);
    return (low | (high << vec2(4u))).xyxy;
  }
  let bytes = ((select(lower.xx, lower.yy, number >= 4u) >> places) & vec2(255u)).xyxy;
  return select(bytes ^ vec4(128u), (bytes >> vec4(0u, 0u, 4u, 4u)) & vec4(15u), SCALES == HALF_BLOCK_PAIRS);
}

// The scale of each half of a block, and then the offset of each.
fn scales_of(block: RowBlock) -> Real4 {
  if SCALES == POWER {
    let byte = extractBits(block.head.x, block.lane % 4u * 8u, 8u);
    return vec2(bitcast<f32>(select((byte - 1u) << 23u, (byte + 1u) << 21u, byte < 2u)), 0.0).xxyy;
  }
  let fields = (block.head >> vec2(block.lane % 2u * 16u)) & vec2(0xffffu);
  var scales = widen(Bits(fields.xxyy, vec4(0u)), FLOAT16);
  if BLOCKS > 1u {
    let factors = Real4(factors_of(block.factors, block.number, fields.y));
    scales *= Real4(factors.xy - Real(FACTOR_BIAS), -factors.zw);
  }
  return select(Real4(scales.xy, 0.0, 0.0), scales, HAS_OFFSET);
}

fn look_up(codes: u32) -> u32 {
  let each = unpack4xU8(codes);
  let is_odd_word = (each & vec4(4u)) != vec4(0u);
  let words = select(select(LEVELS.xxxx, LEVELS.yyyy, is_odd_word), select(LEVELS.zzzz, LEVELS.wwww, is_odd_word), each >= vec4(8u));
  return pack4xU8(words >> (each % 4u * 8u));
}

fn look_up_all(codes: vec4<u32>) -> vec4<u32> {
  return vec4(look_up(codes.x), look_up(codes.y), look_up(codes.z), look_up(codes.w));
}

// Each value's level, as an unsigned byte.
fn levels_of(block: RowBlock) -> Steps {
  let codes = codes_of(block.lines);
  if HAS_TABLE {
    return Steps(look_up_all(codes.low), look_up_all(codes.high));
  }
  return codes;
}

// The four values that some levels stand for, with a scale and an offset.
fn values_of(levels: u32, scaling: vec2<Real>) -> Real4 {
  return scaling.x * (Real4(unpack4xU8(levels)) - Real(ZERO_LEVEL)) + scaling.y;
}

// The four values of one of a block's eight steps.
fn decode_step(block: RowBlock, step: u32) -> Real4 {
  let codes = codes_of(block.lines);
  let own = select(codes.low, codes.high, step >= 4u)[step % 4u];
  let scales = scales_of(block);
  return values_of(select(own, look_up(own), HAS_TABLE), select(scales.xz, scales.yw, step >= 4u));
}

// The blocks that a thread of quantized_row.wgsl has on their way at once.
alias Chunk = array<RowBlock, 8>;
