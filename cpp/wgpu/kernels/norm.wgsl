// layer_norm and rms_norm. The statistics are an estimate of the mean, that estimate's error, the
// sum of squares about the mean, and the count. rms_norm takes the mean as zero.
//
// The mean is kept as two numbers because its rounding error would show in a row whose spread is
// small beside its mean.

const CENTRED_LayerNorm = true;
const CENTRED_RmsNorm = false;
const CENTRED = CENTRED_$OP;

// The sums of x - centre, and of its square.
fn moments(span: Span, centre: Real, team: Team) -> Real4 {
  var sums = Real4();
  var squares = Real4();
  for (var column = span.first; column < span.end; column += span.step) {
    let x = select(Real4(), x_read_pack(span.start, 0u, column) - centre, within(0u, column));
    sums += x;
    squares = fma(x, x, squares);
  }
  return team_sum(Real4(sum_of(sums), sum_of(squares), ZERO, ZERO), team);
}

fn statistics(span: Span, first: u32, team: Team) -> Real4 {
  let count = Real(span.end - first);
  if !CENTRED {
    return Real4(ZERO, ZERO, moments(span, ZERO, team).y, count);
  }
  // Starting from one of the values makes the estimate exact for a constant row.
  let one = x_read(span.start + i32(first) * x_stride(0u));
  let estimate = one + moments(span, one, team).x / count;
  let about = moments(span, estimate, team);
  let error = about.x / count;
  return Real4(estimate, error, max(about.y - about.x * error, ZERO), count);
}

fn merge_statistics(row: u32, share: Share) -> Real4 {
  let o = params.options;
  let estimate = saved(row, 0u).x;
  var sums = Real4();
  for (var part = share.lane; part < o.all_parts; part += o.width) {
    let own = saved(row, part);
    sums += Real4((opaque(own.x - estimate) + own.y) * own.w, own.w, ZERO, ZERO);
  }
  sums = team_sum(sums, share.team);
  let error = sums.x / sums.y;
  var squares = ZERO;
  for (var part = share.lane; part < o.all_parts; part += o.width) {
    let own = saved(row, part);
    let apart = (opaque(own.x - estimate) + own.y) - error;
    squares += fma(apart * apart, own.w, own.z);
  }
  return Real4(estimate, error, team_sum(Real4(squares), share.team).x, sums.y);
}

// The two parts of the mean, and what the centred values are multiplied by.
fn prepare(found: Real4) -> Real4 {
  return Real4(found.xy, 1 / sqrt(found.z / found.w + real_from(params.options.eps)), ZERO);
}

fn apply_RmsNorm(x: Real4, ready: Real4, column: u32) -> Real4 {
  var result = x * ready.z;
  if params.options.has_weight != 0u {
    result *= weight_read_pack(weight_at(0u, 1u), 0u, column);
  }
  return result;
}

fn apply_LayerNorm(x: Real4, ready: Real4, column: u32) -> Real4 {
  var result = apply_RmsNorm(opaque4(x - ready.x) - ready.y, ready, column);
  if params.options.has_bias != 0u {
    result += bias_read_pack(bias_at(0u, 1u), 0u, column);
  }
  return result;
}
