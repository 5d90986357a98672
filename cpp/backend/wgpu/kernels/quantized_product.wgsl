// What the plain products with quantized weights share.

const INNER = 0u;
const COLUMNS = 1u;
const ROWS = 2u;

// Writes the pack of sums at `position` along `level`, in the row or column whose `out` and `bias`
// start as given.
fn write_sums(sums: Real4, start: i32, bias_start: i32, level: u32, position: u32) {
  var totals = sums;
  if params.options.adds != 0u {
    totals += out_read_pack(start, level, position);
  }
  out_write_pack(start, level, position, finish(totals, bias_start, level, position));
}
