// Joins the parts of attention. A team takes one result.

fn run(group: u32) {
  let o = params.options;
  let share = share_of(group, o.rows * size(COLUMNS), o.width);
  let row = share.item / size(COLUMNS);
  let column = i32(share.item % size(COLUMNS));
  let start = i32(row * (size(COLUMNS) + 2u));
  let after = start + i32(size(COLUMNS));

  var largest = LOWEST;
  for (var part = share.lane; part < o.all_parts; part += o.width) {
    largest = max(largest, partials_read(after + i32(part) * part_stride()));
  }
  largest = team_max(Real4(largest), share.team).x;
  // The sum of weighted values, and the sum of weights.
  var sums = Real4();
  for (var part = share.lane; part < o.all_parts; part += o.width) {
    let offset = i32(part) * part_stride();
    let own = Real4(partials_read(start + column + offset), partials_read(after + 1 + offset), ZERO, ZERO);
    sums += own * exponential(partials_read(after + offset) - largest);
  }
  sums = team_sum(sums, share.team);
  if share.writes && share.lane == 0u {
    let at = out_at(row, QUERIES) + column * out_stride(COLUMNS);
    out_write(at, select(sums.x / with_sink(row, largest, sums.y), ZERO, is_zero_sum(sums.y)));
  }
}
