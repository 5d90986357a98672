// The memory of a tensor that a custom op only reads. This follows tensor.wgsl.

@group(0) @binding($WORDS_BINDING) var<storage, read_write> anydevice_words_of_$NAME: array<u32>;

fn anydevice_read_$NAME(word: u32) -> u32 {
  return anydevice_words_of_$NAME[word];
}
