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
  // With a softcap, which is otherwise 0, the scale is over that.
  scale: U64,
  softcap: U64,
  // Query number q of this dispatch sees its keys from number q + left_diagonal to before q + diagonal.
  diagonal: i32,
  left_diagonal: i32,
  has_sinks: u32,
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

// The total of a whole row's weights, with its head's sink.
fn with_sink(row: u32, largest: Real, total: Real) -> Real {
  if params.options.has_sinks == 0u {
    return total;
  }
  // A sink is a float32, whatever a Real is.
  return total + exponential(Real(bitcast<f32>(sinks_load(sinks_at(row, QUERIES)).x)) - largest);
}

// A comparison with zero could also be true of NaN.
fn is_zero_sum(total: Real) -> bool {
  return is_zero(bits_of(total) & ~sign_bit(REAL));
}
