// Rotary position embedding. A thread turns one pair of features.

// From the first feature of a pair to the second. The other levels count pairs.
const PARTNER = 0u;

struct Options {
  pairs: u32,
}

fn run(group: u32) {
  let pair = group * THREADS + thread;
  if pair >= params.options.pairs {
    return;
  }
  let source = x_at(pair, 1u);
  let result = turned(x_read(source), x_read(source + x_stride(PARTNER)), pair);
  let to = out_at(pair, 1u);
  out_write(to, result.x);
  out_write(to + out_stride(PARTNER), result.y);
}
