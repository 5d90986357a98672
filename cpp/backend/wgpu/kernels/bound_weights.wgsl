// The memory of quantized weights, which are read a word at a time.

@group(0) @binding($BINDING) var<storage, read> $NAME_words: array<u32>;

fn $NAME_word(index: u32) -> u32 {
  return $NAME_words[index];
}
