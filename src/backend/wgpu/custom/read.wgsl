// A binding that a custom op only reads.

@group(0) @binding($BINDING) var<storage, read> anydevice_words_$BINDING: array<u32>;

fn anydevice_read_$BINDING(word: u32) -> u32 {
  return anydevice_words_$BINDING[word];
}
