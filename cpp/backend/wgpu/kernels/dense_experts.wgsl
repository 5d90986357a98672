// Products with chosen experts' dense weights. A workgroup takes four places and 32 columns.
// Neighbouring threads have the columns, and each such set has some blocks of the rows.


fn rows_here() -> u32 {
  return size(params.depth - 1u);
}

fn block_products(row: u32, block: u32, starts: vec4<i32>, wanted: vec4<bool>) -> Real4 {
  let start = weights_at(row, params.depth - 1u);
  var sums = Real4();
  for (var at = block * WIDTH; at < min(size(INNER), (block + 1u) * WIDTH); at += 4u) {
    sums += products(weights_read_pack(start, params.depth - 2u, at), starts, wanted, at);
  }
  return sums;
}

// The products of four weights with the rows of x that start at `starts`, where `wanted`.
fn products(weights: Real4, starts: vec4<i32>, wanted: vec4<bool>, position: u32) -> Real4 {
  var terms = Real4();
  if wanted.x { terms.x = sum_of(weights * x_read_pack(starts.x, INNER, position)); }
  if wanted.y { terms.y = sum_of(weights * x_read_pack(starts.y, INNER, position)); }
  if wanted.z { terms.z = sum_of(weights * x_read_pack(starts.z, INNER, position)); }
  if wanted.w { terms.w = sum_of(weights * x_read_pack(starts.w, INNER, position)); }
  return terms;
}

fn run(own_group: u32) {
  let group = params.options.first_group + own_group;
  let across = ceil_div(size(COLUMNS), WIDTH);
  let column = group % across * WIDTH + thread % WIDTH;
  let count = size(SLOTS) * size(SLOTS + 1u);
  let places = group / across * 4u + vec4(0u, 1u, 2u, 3u);
  var pairs: vec4<u32>;
  var experts: vec4<u32>;
  var starts: vec4<i32>;
  for (var i = 0; i < 4; i++) {
    pairs[i] = pair_at(min(places[i], count - 1u));
    experts[i] = expert_of(pairs[i]);
    starts[i] = x_at(pairs[i], SLOTS);
  }
  let rows = experts * size(COLUMNS) + column - params.options.first_panel * WIDTH;
  let is_here = (places < vec4(count)) & (rows < vec4(rows_here())) & vec4(column < size(COLUMNS));

  var sums = Real4();
  var remaining = is_here;
  for (var i = 0; i < 4; i++) {
    if remaining[i] {
      let wanted = remaining & (rows == vec4(rows[i]));
      for (var block = thread / WIDTH; block * WIDTH < size(INNER); block += THREADS / WIDTH) {
        sums += block_products(rows[i], block, starts, wanted);
      }
      remaining &= !wanted;
    }
  }
  sums = team_sum(sums, Team(WIDTH, THREADS));
  let own = thread / WIDTH;
  if own < 4u && is_here[own] {
    var sum = sums[own];
    if params.options.has_bias != 0u {
      sum += bias_read(bias_at(experts[own], EXPERTS) + i32(column));
    }
    out_write(out_at(pairs[own], SLOTS) + i32(column), activate(sum));
  }
}
