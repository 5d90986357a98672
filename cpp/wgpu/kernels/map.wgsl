// The frame of copies and elementwise ops. A thread takes one pack along level 0.

struct Options {
  // The number in a binary op, as the bits of the type that it computes in.
  number: U64,
  // Which side of a binary op that number is: 0, 1, or -1 for neither.
  number_side: i32,
  packs: u32,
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
