// softmax and log_softmax. The statistics are the largest value, and the sum of e^(x - largest).

fn statistics(span: Span, first: u32, team: Team) -> Real4 {
  // Not -inf, so that a part with nothing else has a sum of 0 rather than NaN.
  var largest = Real4(LOWEST);
  for (var column = span.first; column < span.end; column += span.step) {
    largest = select(largest, max(largest, x_read_pack(span.start, 0u, column)), within(0u, column));
  }
  // A NaN that is missed here reaches the result through the sum.
  let shift = team_max(Real4(max_of(largest)), team).x;
  var sums = Real4();
  for (var column = span.first; column < span.end; column += span.step) {
    let terms = exponential4(x_read_pack(span.start, 0u, column) - shift);
    sums += select(Real4(), terms, within(0u, column));
  }
  return Real4(shift, team_sum(Real4(sum_of(sums)), team).x, ZERO, ZERO);
}

fn merge_statistics(row: u32, share: Share) -> Real4 {
  let o = params.options;
  var largest = LOWEST;
  for (var part = share.lane; part < o.all_parts; part += o.width) {
    largest = max(largest, saved(row, part).x);
  }
  let shift = team_max(Real4(largest), share.team).x;
  var sum = ZERO;
  for (var part = share.lane; part < o.all_parts; part += o.width) {
    sum += saved(row, part).y * exponential(saved(row, part).x - shift);
  }
  return Real4(shift, team_sum(Real4(sum), share.team).x, ZERO, ZERO);
}

// The largest value, and the sum's inverse and logarithm. A row of only -inf gives NaN.
fn prepare(found: Real4) -> Real4 {
  let sum = select(found.y, nan(), found.y == 0);
  return Real4(found.x, 1 / sum, logarithm(sum), ZERO);
}

fn apply_Softmax(x: Real4, ready: Real4, column: u32) -> Real4 {
  return exponential4(x - ready.x) * ready.y;
}

fn apply_LogSoftmax(x: Real4, ready: Real4, column: u32) -> Real4 {
  return opaque4(x - ready.x) - ready.z;
}
