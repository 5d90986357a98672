// The memory of a tensor that a custom op writes. This follows tensor.wgsl.

@group(0) @binding($BINDING) var<storage, read_write> anydevice_words_of_$NAME: array<atomic<u32>>;

fn anydevice_read_$NAME(word: u32) -> u32 {
  return atomicLoad(&anydevice_words_of_$NAME[word]);
}

fn $NAME_store(index: i32, value: $VALUE) {
  let byte = anydevice_byte_of_$NAME(index);
  let bits = anydevice_to_$FORMAT(value);
  if $SIZE < 4 {
    // Other threads may be writing the rest of the word.
    let shift = byte % 4u * 8u;
    let mask = select(0xffffu, 0xffu, $SIZE == 1) << shift;
    atomicAnd(&anydevice_words_of_$NAME[byte / 4u], ~mask);
    atomicOr(&anydevice_words_of_$NAME[byte / 4u], (bits.x << shift) & mask);
    return;
  }
  atomicStore(&anydevice_words_of_$NAME[byte / 4u], bits.x);
  if $SIZE == 8 {
    atomicStore(&anydevice_words_of_$NAME[byte / 4u + 1u], bits.y);
  }
}
