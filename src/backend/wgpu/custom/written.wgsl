// A binding that a custom op writes.

@group(0) @binding($BINDING) var<storage, read_write> anydevice_words_$BINDING: array<atomic<u32>>;

fn anydevice_read_$BINDING(word: u32) -> u32 {
  return atomicLoad(&anydevice_words_$BINDING[word]);
}
