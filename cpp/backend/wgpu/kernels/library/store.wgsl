// Writing single elements of one tensor. This is repeated for each output of a built-in or a custom
// op, with the words that start with $ filled in. Its binding is an array of atomic words.

// `byte` counts from the start of the binding. The element is in the low bits, and only one of 8 bytes
// uses the second word.
fn anydevice_store_in_$NAME(byte: u32, bits: vec2<u32>) {
  if $SIZE < 4 {
    // Other threads may be writing the rest of the word.
    let shift = byte % 4u * 8u;
    let mask = select(0xffffu, 0xffu, $SIZE == 1) << shift;
    atomicAnd(&anydevice_words_$BINDING[byte / 4u], ~mask);
    atomicOr(&anydevice_words_$BINDING[byte / 4u], (bits.x << shift) & mask);
    return;
  }
  atomicStore(&anydevice_words_$BINDING[byte / 4u], bits.x);
  if $SIZE == 8 {
    atomicStore(&anydevice_words_$BINDING[byte / 4u + 1u], bits.y);
  }
}
