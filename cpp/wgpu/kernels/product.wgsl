// What the kernels of matrix products share.
//
// A long inner axis is divided into parts. `out` is then scratch memory that gets each part's sums,
// and merge_products.wgsl adds those, the bias and the activation.

// The levels. The batch's follow.
const INNER = 0u;
const COLUMNS = 1u;
const ROWS = 2u;
const BATCH = 3u;

// `Activation` of common/op.h.
const RELU = 1u;
const GELU = 2u;
const SILU = 3u;

struct Options {
  activation: u32,
  has_bias: u32,
  part_length: u32,
  // This dispatch has the parts from `first_part` on, of `all_parts`.
  first_part: u32,
  all_parts: u32,
  outputs: u32,
  // The threads that share a result, and whether neighbouring threads have different results.
  width: u32,
  across: u32,
}

fn parts_here() -> u32 {
  return max(1u, ceil_div(size(INNER), params.options.part_length));
}

// Where the results of one part of one matrix start.
fn out_start(matrix: u32, part: u32) -> i32 {
  return out_at(matrix, BATCH) + i32((params.options.first_part + part) * params.options.outputs);
}

fn activate(x: Real) -> Real {
  if params.options.activation == RELU {
    return relu(x);
  }
  if params.options.activation == GELU {
    return gelu(x);
  }
  if params.options.activation == SILU {
    return logistic(x, x);
  }
  return x;
}

// Adds the bias and the activation to a pack of results, which is at `position` along `level`.
// `bias_start` is the bias's index at position 0.
fn finish(sums: Real4, bias_start: i32, level: u32, position: u32) -> Real4 {
  var results = sums;
  if params.options.has_bias != 0u {
    results += bias_read_pack(bias_start, level, position);
  }
  if params.options.activation != 0u {
    for (var lane = 0u; lane < 4u; lane++) {
      results = Real4(results.yzw, activate(results.x));
    }
  }
  return results;
}
