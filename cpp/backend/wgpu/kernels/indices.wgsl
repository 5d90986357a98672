// What the kernels of `take` and `put` share.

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
