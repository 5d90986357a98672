// For the other devices. SUBGROUP is 1 there, so this is never called.

fn shuffle(value: vec4<u32>, distance: u32) -> vec4<u32> {
  return value;
}
