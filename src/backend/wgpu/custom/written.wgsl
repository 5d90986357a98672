// The memory of a tensor that a custom op writes. This follows tensor.wgsl and the library's store.wgsl.

fn anydevice_read_$NAME(word: u32) -> u32 {
  return atomicLoad(&anydevice_words_of_$NAME[word]);
}

fn $NAME_store(index: i32, value: $VALUE) {
  anydevice_store_in_$NAME(anydevice_byte_of_$NAME(index), anydevice_to_$FORMAT(value));
}
