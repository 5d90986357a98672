// What the kernels of attention share. No kernel holds more than a tile of the scores.
//
// Many keys are divided into parts. `out` is then scratch memory, in which each part of each query
// gets its sum of weighted values, then its largest score, then its sum of weights.
// merge_attention.wgsl joins those.

// The levels. Those of the heads and the batch follow.
const COLUMNS = 0u;
const FEATURES = 1u;
const KEYS = 2u;
const QUERIES = 3u;
const HEADS = 4u;

struct Options {
  scale: U64,
  // Query number q of this dispatch sees its keys before number q + diagonal.
  diagonal: i32,
  has_mask: u32,
  part_length: u32,
  // This dispatch has the parts from `first_part` on, of `all_parts`.
  first_part: u32,
  all_parts: u32,
  // The queries of all heads.
  rows: u32,
  // The threads that share a result.
  width: u32,
  // With lengths: the keys of the whole op, and the first of this dispatch. Otherwise all_keys is 0.
  all_keys: i32,
  first_key: i32,
}

// The elements from one part's sums to the next one's.
fn part_stride() -> i32 {
  return i32(params.options.rows * (size(COLUMNS) + 2u));
}

// A comparison with zero could also be true of NaN.
fn is_zero_sum(total: Real) -> bool {
  return is_zero(bits_of(total) & ~sign_bit(REAL));
}
