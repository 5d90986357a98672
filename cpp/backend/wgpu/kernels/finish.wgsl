// The bias and the activation that follow a product.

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
