// Writing one operand. This follows operand.wgsl for each output.

fn $NAME_store(index: i32, value: U64) {
  anydevice_store_in_$NAME(u32(index) * $SIZEu, value);
}

// Stores those elements of a pack that lie within the level.
fn $NAME_store_pack(start: i32, level: u32, position: u32, bits: Bits) {
  let stride = $NAME_stride(level);
  let index = start + i32(position) * stride;
  if stride == 1 && within(level, position).w && index % 4 == 0 {
    $NAME_set_pack(u32(index) / 4u, pack$SIZE(bits));
    return;
  }
  for (var lane = 0u; lane < 4u && position + lane < size(level); lane++) {
    $NAME_store(index + i32(lane) * stride, element(bits, lane));
  }
}

// Writing Reals is for float dtypes.

fn $NAME_write(index: i32, value: Real) {
  $NAME_store(index, element(narrow(Real4(value), $DTYPE), 0u));
}

fn $NAME_write_pack(start: i32, level: u32, position: u32, values: Real4) {
  $NAME_store_pack(start, level, position, narrow(values, $DTYPE));
}
