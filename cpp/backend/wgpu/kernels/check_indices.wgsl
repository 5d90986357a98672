// Sets the result, which starts as 0, if any index is bad.

fn run(group: u32) {
  let item = group * THREADS + thread;
  if item < params.options.items {
    if !is_below(position_at(indices_at(item, 0u)), params.options.axis_size) {
      result_store(0, U64(1u, 0u));
    }
  }
}
