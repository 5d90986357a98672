// The frame of copies and elementwise ops. A thread takes one pack along level 0.

struct Options {
  // The bits of each input that is a scalar, and one bit for each of those inputs.
  scalar1: U64,
  scalar2: U64,
  scalar3: U64,
  scalar_inputs: u32,
  packs: u32,
  // Each kernel has its own use for these.
  extra: vec2<u32>,
}

fn run(group: u32) {
  let pack = group * THREADS + thread;
  if pack >= params.options.packs {
    return;
  }
  var row = 0u;
  let packs_per_row = ceil_div(size(0u), 4u);
  if params.depth > 1u {
    row = pack / packs_per_row;
  }
  let column = (pack - row * packs_per_row) * 4u;
  out_store_pack(out_at(row, 1u), 0u, column, result(row, column));
}
