// Writes each row's last run, which is as long as level 0, as values and positions.

struct Options {
  items: u32,
}

fn run(group: u32) {
  let item = group * THREADS + thread;
  if item < params.options.items {
    let best = runs_packs[item];
    let bits = select(from_key(best.xy, values_dtype), sign_bit(values_dtype), best.w != 0u);
    values_store(values_at(item, 0u), bits);
    positions_store(positions_at(item, 0u), U64(best.z, 0u));
  }
}
