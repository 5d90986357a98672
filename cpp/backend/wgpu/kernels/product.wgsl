// What the kernels of matrix products share.
//
// A long inner axis is divided into parts. `out` is then scratch memory that gets each part's sums,
// and merge_products.wgsl adds those, the bias and the activation.

// The levels. The batch's follow.
const INNER = 0u;
const COLUMNS = 1u;
const ROWS = 2u;
const BATCH = 3u;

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
