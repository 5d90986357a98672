// An output that this dispatch does not have.

fn $NAME_word(index: u32) -> u32 {
  return 0u;
}

fn $NAME_set_word(index: u32, word: u32) {}

fn anydevice_store_in_$NAME(byte: u32, bits: vec2<u32>) {}
