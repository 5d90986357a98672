// Bringing an operand into a tile. This is repeated for each operand, as operand.wgsl is.

// Puts this thread's pack into the tile at `side`, and returns it. Elements past the end are 0.
fn $NAME_fetch(side: u32, start: i32, inner: u32, first_step: u32, outer: u32, first: u32) -> Real4 {
  let f = plan_fetch(inner, first_step, outer, first, $NAME_stride(outer) != 1);
  var values = Real4();
  if f.cross_position < size(f.cross_level) {
    let line = start + i32(f.cross_position) * $NAME_stride(f.cross_level);
    values = $NAME_read_pack(line, f.level, f.position);
  }
  put(side + f.slot, f.spacing, values);
  return values;
}
