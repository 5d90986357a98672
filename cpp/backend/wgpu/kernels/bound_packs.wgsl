// The memory of an input, which is read a pack at a time.

@group(0) @binding($BINDING) var<storage, read> $NAME_packs: array<Pack$SIZE>;

fn $NAME_pack(index: u32) -> Pack$SIZE {
  return $NAME_packs[index];
}

fn $NAME_word(index: u32) -> u32 {
  return $NAME_packs[index / $SIZEu][index % $SIZEu];
}
