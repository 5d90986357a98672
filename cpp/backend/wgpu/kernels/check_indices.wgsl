// Finds the first bad index. The result starts as 0, and ends as that index's number, inverted.

fn run(group: u32) {
  let item = group * THREADS + thread;
  if item < params.options.items {
    if !is_below(position_at(indices_at(item, 0u)), params.options.axis_size) {
      atomicMax(&result_words[0], ~item);
    }
  }
}
