// What a custom op's shader has for each tensor. mod.rs fills in the words that start with $.

const $NAME_given = $GIVEN;
const $NAME_ndim: i32 = $NDIM;
alias $NAME_type = $VALUE;

// An axis may count from the end. One that is not there has size 1 and stride 0.
fn anydevice_axis_of_$NAME(axis: i32) -> vec2<u32> {
  let place = select(axis, axis + $NAME_ndim, axis < 0);
  if place < 0 || place >= $NAME_ndim {
    return vec2(1u, 0u);
  }
  return vec2(anydevice_word($START + 1 + 2 * place), anydevice_word($START + 2 + 2 * place));
}

fn $NAME_size(axis: i32) -> u32 {
  return anydevice_axis_of_$NAME(axis).x;
}

fn $NAME_stride(axis: i32) -> i32 {
  return bitcast<i32>(anydevice_axis_of_$NAME(axis).y);
}

// The index at which a row starts, counting rows along all axes but the last.
fn $NAME_row(row: u32) -> i32 {
  var index = 0;
  var left = row;
  for (var axis = $NAME_ndim - 2; axis >= 0; axis--) {
    index += i32(left % $NAME_size(axis)) * $NAME_stride(axis);
    left /= $NAME_size(axis);
  }
  return index;
}

fn anydevice_byte_of_$NAME(index: i32) -> u32 {
  return (anydevice_word($START) + bitcast<u32>(index)) * $SIZEu;
}

fn $NAME_load(index: i32) -> $VALUE {
  let byte = anydevice_byte_of_$NAME(index);
  var bits = vec2(anydevice_read_$BINDING(byte / 4u), 0u);
  if $SIZE < 4 {
    bits.x = (bits.x >> (byte % 4u * 8u)) & select(0xffffu, 0xffu, $SIZE == 1);
  } else if $SIZE == 8 {
    bits.y = anydevice_read_$BINDING(byte / 4u + 1u);
  }
  return anydevice_from_$FORMAT(bits, $SIZEu);
}
