// `take` and `put`. A thread moves one pack along level 0. The last level is the axis that the indices
// are for, and an index outside this dispatch's range of that axis is left to another dispatch.

struct Options {
  // The size of the whole axis, and the first position along it that this dispatch has.
  axis_size: U64,
  first_position: U64,
  items: u32,
  // Whether the axis has a stride of 0. It is then never divided, and may pass 32 bits.
  repeats: u32,
}

// The position that an index names. As an unsigned number, it is past the axis if the index is bad.
fn position_at(at: i32) -> U64 {
  let index = extend(indices_load(at), indices_dtype);
  return select(index, add64(index, params.options.axis_size), is_negative(index, INT64));
}

fn run(group: u32) {
  let pack = group * THREADS + thread;
  if pack >= params.options.items {
    return;
  }
  let axis = params.depth - 1u;
  let packs_per_row = ceil_div(size(0u), 4u);
  let row = pack / packs_per_row;
  let column = (pack - row * packs_per_row) * 4u;
  let whole = position_at(indices_at(row, 1u));
  let position = add64(whole, negate64(params.options.first_position));
  let count = select(U64(size(axis), 0u), params.options.axis_size, params.options.repeats != 0u);
  if is_below(position, count) {
    // Only the tensor that is indexed has a stride along the axis.
    let start = x_at(row, 1u) + i32(position.x) * x_stride(axis);
    out_store_pack(out_at(row, 1u) + i32(position.x) * out_stride(axis), 0u, column, x_load_pack(start, 0u, column));
  }
}
