// layer_norm and rms_norm. The statistics are an estimate of the mean, that estimate's error, the
// sum of squares about the mean, and the count. rms_norm takes the mean as zero.
//
// The mean is kept as two numbers because its rounding error would show in a row whose spread is
// small beside its mean.
//
// Squares can overflow, and a workgroup cannot branch on that between its barriers. So each sum is
// taken twice: of the values, and of the values times NORM_SHRINK. Where the second is needed, the
// statistics have its sum of squares, and the negative of the count.

const CENTRED_LayerNorm = true;
const CENTRED_RmsNorm = false;
const CENTRED = CENTRED_$OP;

// Whether a sum of squares is near overflowing, given the shrunk sum. It asks nothing of
// infinities, which drivers assume away.
fn is_huge(shrunk_squares: Real) -> bool {
  return shrunk_squares > 0x1p-48;
}

fn shrink(x: Real) -> Real {
  return opaque(x * NORM_SHRINK);
}

// The sums of x - centre and of its square, and then those two of the shrunk values.
fn moments(span: Span, centre: Real, team: Team) -> Real4 {
  var sums = Real4();
  var squares = Real4();
  var shrunk_sums = Real4();
  var shrunk_squares = Real4();
  for (var column = span.first; column < span.end; column += span.step) {
    let x = select(Real4(centre), x_read_pack(span.start, 0u, column), within(0u, column));
    let apart = x - centre;
    sums += apart;
    squares = fma(apart, apart, squares);
    let shrunk = opaque4(x * NORM_SHRINK) - shrink(centre);
    shrunk_sums += shrunk;
    shrunk_squares = fma(shrunk, shrunk, shrunk_squares);
  }
  let totals = Real4(sum_of(sums), sum_of(squares), sum_of(shrunk_sums), sum_of(shrunk_squares));
  return team_sum(totals, team);
}

fn statistics(span: Span, first: u32, team: Team) -> Real4 {
  let count = Real(span.end - first);
  var estimate = ZERO;
  if CENTRED {
    // Starting from one of the values makes the estimate exact for a constant row.
    let one = x_read(span.start + i32(first) * x_stride(0u));
    let rough = moments(span, one, team);
    let from_shrunk = opaque(shrink(one) + rough.z / count) * (1 / NORM_SHRINK);
    estimate = select(one + rough.x / count, from_shrunk, is_huge(rough.w));
  }
  let about = moments(span, estimate, team);
  let huge = is_huge(about.w);
  let sum = select(ZERO, select(about.x, about.z, huge), CENTRED);
  let error = sum / count;
  let squares = max(select(about.y, about.w, huge) - sum * error, ZERO);
  let scaled_back = select(error, opaque(error) * (1 / NORM_SHRINK), huge);
  return Real4(estimate, scaled_back, squares, select(count, -count, huge));
}

// How far a part's mean is from `estimate`, and how far the shrunk values' is.
fn offsets(part: Real4, estimate: Real) -> vec2<Real> {
  let shrunk = opaque(shrink(part.x) - shrink(estimate)) + shrink(part.y);
  return vec2(opaque(part.x - estimate) + part.y, shrunk);
}

// The sums over a row's parts of their offsets and of their counts, and the shrunk sum of the
// offsets and of their squares.
fn merged_means(row: u32, estimate: Real, share: Share) -> Real4 {
  let o = params.options;
  var sums = Real4();
  for (var number = share.lane; number < o.all_parts; number += o.width) {
    let part = saved(row, number);
    let offset = offsets(part, estimate);
    sums += Real4(offset.x, 1, offset.y, offset.y * offset.y) * abs(part.w);
  }
  return team_sum(sums, share.team);
}

fn merge_statistics(row: u32, share: Share) -> Real4 {
  let o = params.options;
  // Parts whose means are hugely far apart may leave an error too large to hold, so the estimate
  // first moves to the row's mean.
  var estimate = saved(row, 0u).x;
  let rough = merged_means(row, estimate, share);
  if is_huge(rough.w) {
    estimate = opaque(shrink(estimate) + rough.z / rough.y) * (1 / NORM_SHRINK);
  }
  let sums = merged_means(row, estimate, share);
  let count = sums.y;
  let shrunk_error = opaque(sums.z / count);
  let error = select(sums.x / count, shrunk_error * (1 / NORM_SHRINK), is_huge(sums.w));
  var squares = Real4();
  for (var number = share.lane; number < o.all_parts; number += o.width) {
    let part = saved(row, number);
    let apart = offsets(part, estimate) - vec2(error, shrunk_error);
    let within_part = vec2(part.z, select(shrink(shrink(part.z)), part.z, part.w < 0));
    squares += Real4(fma(apart * apart, vec2(abs(part.w)), within_part), max(-part.w, ZERO), ZERO);
  }
  squares = team_sum(squares, share.team);
  let huge = is_huge(squares.y) || squares.z > 0;
  return Real4(estimate, error, select(squares.x, squares.y, huge), select(count, -count, huge));
}

// The two parts of the mean and what the centred values are multiplied by, all for the values
// times the fourth.
fn prepare(found: Real4) -> Real4 {
  let factor = select(Real(1), NORM_SHRINK, found.w < 0);
  let eps = opaque(real_from(params.options.eps) * factor) * factor;
  return Real4(found.xy * factor, 1 / sqrt(found.z / abs(found.w) + eps), factor);
}

fn apply_RmsNorm(x: Real4, ready: Real4, column: u32) -> Real4 {
  return weighted(opaque4(x * ready.w) * ready.z, column);
}

fn weighted(x: Real4, column: u32) -> Real4 {
  var result = x;
  if params.options.has_weight != 0u {
    result *= weight_read_pack(weight_at(0u, 1u), 0u, column);
  }
  return result;
}

fn apply_LayerNorm(x: Real4, ready: Real4, column: u32) -> Real4 {
  var result = weighted((opaque4(opaque4(x * ready.w) - ready.x) - ready.y) * ready.z, column);
  if params.options.has_bias != 0u {
    result += bias_read_pack(bias_at(0u, 1u), 0u, column);
  }
  return result;
}
