// Writes each row's last run, which is as long as level 0, as values and positions.

struct Options {
  items: u32,
  ascending: u32,
  has_values: u32,
  has_positions: u32,
}

fn run(group: u32) {
  let o = params.options;
  let item = group * THREADS + thread;
  if item >= o.items {
    return;
  }
  let best = runs_pack(item);
  if o.has_values != 0u {
    let key = best.xy ^ select(U64(), ALL_ONES, o.ascending != 0u);
    values_store(values_at(item, 0u), select(from_key(key, values_dtype), sign_bit(values_dtype), best.w != 0u));
  }
  if o.has_positions != 0u {
    positions_store(positions_at(item, 0u), U64(best.z, 0u));
  }
}
