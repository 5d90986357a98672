// The products of one row of x with 32 rows of quantized weights, which a workgroup takes. Neighbouring
// threads have the weights' rows, and each such set has a chunk of them at a time. The file that
// follows gives chunk_of() and input_at(), and level 0 is the inner one.

// Every thread gets the sum for its row.
fn row_product(panel: u32, lane: u32) -> Real {
  let own = thread / PANEL_ROWS * 8u;
  var sum = ZERO;
  for (var first = 0u; first < size(0u); first += 8u * THREADS) {
    // The weights are on their way while the input is staged. That is zero past its end.
    let chunk = chunk_of(panel, lane, first / 256u + thread / PANEL_ROWS, size(0u) / BLOCK_VALUES - 1u);
    var x: array<Real4, 2>;
    if first + 8u * thread < size(0u) {
      x = input_at(first + 8u * thread);
    }
    stage(x[0], x[1]);
    workgroupBarrier();
    if first + own * BLOCK_VALUES < size(0u) {
      sum += block_product(chunk[0], own) + block_product(chunk[1], own + 1u) + block_product(chunk[2], own + 2u)
        + block_product(chunk[3], own + 3u) + block_product(chunk[4], own + 4u) + block_product(chunk[5], own + 5u)
        + block_product(chunk[6], own + 6u) + block_product(chunk[7], own + 7u);
    }
    workgroupBarrier();
  }
  return team_sum(Real4(sum), Team(PANEL_ROWS, THREADS)).x;
}
