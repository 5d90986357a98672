// For devices whose threads can exchange values within a subgroup. SUBGROUP is its least size.

fn shuffle(value: vec4<u32>, distance: u32) -> vec4<u32> {
  return subgroupShuffleXor(value, distance);
}
