// Reading one operand. This is repeated for each, with the words that start with $ filled in.
// shader.cpp adds $NAME_word() and $NAME_pack(), which read its memory. Indices count elements from the start of the binding.

const $NAME_dtype = $DTYPE;

fn $NAME_stride(level: u32) -> i32 {
  return params.levels[level].strides[$NUMBER / 4][$NUMBER % 4];
}

// How far step number `step` of the levels from `first` to before `end` moves the operand.
fn $NAME_offset(step: u32, first: u32, end: u32) -> i32 {
  var offset = 0;
  var rest = step;
  for (var level = first; level < end; level++) {
    var position = rest;
    if level + 1u < end {
      rest /= size(level);
      position -= rest * size(level);
    }
    offset += i32(position) * $NAME_stride(level);
  }
  return offset;
}

// The index at step number `step` of the levels from `first` outward.
fn $NAME_at(step: u32, first: u32) -> i32 {
  return params.starts[$NUMBER / 4][$NUMBER % 4] + $NAME_offset(step, first, params.depth);
}

fn $NAME_load(index: i32) -> U64 {
  let byte = u32(index) * $SIZEu;
  let word = $NAME_word(byte / 4u);
  if $SIZE == 8 {
    return U64(word, $NAME_word(byte / 4u + 1u));
  }
  return U64(extractBits(word, byte % 4u * 8u, min(32u, $SIZEu * 8u)), 0u);
}

// The pack at `position` along a level, from the index `start`. Elements past the level's end are 0.
fn $NAME_load_pack(start: i32, level: u32, position: u32) -> Bits {
  let stride = $NAME_stride(level);
  let index = start + i32(position) * stride;
  let present = within(level, position);
  if stride == 1 && present.w && index % 4 == 0 {
    return unpack$SIZE($NAME_pack(u32(index) / 4u));
  }
  var bits = Bits();
  if present.x {
    // An absent element repeats the first one's address, so that the loads need no branches.
    let at = index + select(vec4(0), vec4(0, 1, 2, 3) * stride, present);
    bits = elements($NAME_load(at.x), $NAME_load(at.y), $NAME_load(at.z), $NAME_load(at.w));
  }
  return Bits(select(vec4(0u), bits.low, present), select(vec4(0u), bits.high, present));
}

// Reading as Reals is for float dtypes.

fn $NAME_read(index: i32) -> Real {
  return widen(repeated($NAME_load(index)), $DTYPE).x;
}

// Eight contiguous elements.
fn $NAME_read_eight(index: i32) -> array<Real4, 2> {
  var packs: array<Real4, 2>;
  if index % 4 == 0 {
    packs[0] = widen(unpack$SIZE($NAME_pack(u32(index) / 4u)), $DTYPE);
    packs[1] = widen(unpack$SIZE($NAME_pack(u32(index) / 4u + 1u)), $DTYPE);
  } else {
    // The loop's end is hidden, so that this rare way stays short.
    for (var i = 0; i < 8 + i32(params.depth >> 16u); i++) {
      packs = array(Real4(packs[0].yzw, packs[1].x), Real4(packs[1].yzw, $NAME_read(index + i)));
    }
  }
  return packs;
}

fn $NAME_read_pack(start: i32, level: u32, position: u32) -> Real4 {
  return widen($NAME_load_pack(start, level, position), $DTYPE);
}
