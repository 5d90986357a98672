// The memory of an output whose elements are whole words. A store to part of a vector may write all
// of it, so these are no packs.

@group(0) @binding($BINDING) var<storage, read_write> $NAME_words: array<u32>;

fn $NAME_word(index: u32) -> u32 {
  return $NAME_words[index];
}

fn $NAME_set_word(index: u32, word: u32) {
  $NAME_words[index] = word;
}

fn anydevice_store_in_$NAME(byte: u32, bits: vec2<u32>) {
  $NAME_words[byte / 4u] = bits.x;
  if $SIZE == 8 {
    $NAME_words[byte / 4u + 1u] = bits.y;
  }
}
