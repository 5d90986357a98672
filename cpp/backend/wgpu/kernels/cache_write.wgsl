// As rope.wgsl, to the rows of a cache. The last level has those rows.

const PARTNER = 0u;

struct Options {
  pairs: u32,
  turns: u32,
}

fn run(group: u32) {
  let pair = group * THREADS + thread;
  if pair >= params.options.pairs {
    return;
  }
  let capacity = U64(size(params.depth - 1u), 0u);
  let index = rows_load(rows_at(pair, 1u));
  let row = select(index, add64(index, capacity), is_negative(index, INT64));
  if is_below(row, capacity) {
    let source = x_at(pair, 1u);
    var result = vec2(x_read(source), x_read(source + x_stride(PARTNER)));
    if params.options.turns != 0u {
      result = turned(result.x, result.y, pair);
    }
    let to = out_at(pair, 1u) + i32(row.x) * out_stride(params.depth - 1u);
    out_write(to, result.x);
    out_write(to + out_stride(PARTNER), result.y);
  }
}
