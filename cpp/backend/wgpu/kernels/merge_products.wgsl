// Adds up the parts of a product, and finishes it. A team takes one result.

fn run(group: u32) {
  let o = params.options;
  let share = share_of(group, o.outputs, o.width);
  var sum = ZERO;
  for (var part = share.lane; part < o.all_parts; part += o.width) {
    sum += partials_read(i32(part * o.outputs + share.item));
  }
  sum = team_sum(Real4(sum), share.team).x;
  if share.writes && share.lane == 0u {
    if o.has_bias != 0u {
      sum += bias_read(bias_at(share.item, COLUMNS));
    }
    out_write(out_at(share.item, COLUMNS), activate(sum));
  }
}
