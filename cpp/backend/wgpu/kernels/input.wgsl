// One input of an elementwise op. This follows operand.wgsl for each.

fn $NAME_is_scalar() -> bool {
  return (params.options.scalar_inputs & (1u << ($NUMBERu - 1u))) != 0u;
}

fn $NAME_input(row: u32, column: u32) -> Bits {
  if $NAME_is_scalar() {
    return repeated(params.options.scalar$NUMBER);
  }
  return $NAME_load_pack($NAME_at(row, 1u), 0u, column);
}
