// The memory of an output whose elements share words. This follows library/store.wgsl.

@group(0) @binding($BINDING) var<storage, read_write> anydevice_words_$BINDING: array<atomic<u32>>;

fn $NAME_word(index: u32) -> u32 {
  return atomicLoad(&anydevice_words_$BINDING[index]);
}

fn $NAME_set_word(index: u32, word: u32) {
  atomicStore(&anydevice_words_$BINDING[index], word);
}
