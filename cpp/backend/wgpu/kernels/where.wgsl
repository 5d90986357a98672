// `where`.

fn result(row: u32, column: u32) -> Bits {
  let chosen = condition_input(row, column).low != vec4(0u);
  let a = a_input(row, column);
  let b = b_input(row, column);
  return Bits(select(b.low, a.low, chosen), select(b.high, a.high, chosen));
}
