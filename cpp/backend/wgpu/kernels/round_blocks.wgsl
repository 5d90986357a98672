// Rounds x for byte_tiles.wgsl. A thread takes eight values. Each block becomes three packs: two of
// codes, and its factors.

fn run(group: u32) {
  let own = group * THREADS + thread;
  let row = own / (size(0u) / 8u);
  var x: array<Real4, 2>;
  if row < size(1u) {
    x = x_read_eight(x_at(row, 1u) + i32(own % (size(0u) / 8u) * 8u));
  }
  let found = rounded(x[0], x[1]);
  if row < size(1u) {
    out_set_word(own / 4u * 12u + own % 4u * 2u, found.codes.x);
    out_set_word(own / 4u * 12u + own % 4u * 2u + 1u, found.codes.y);
    if own % 4u == 0u {
      out_set_pack(own / 4u * 3u + 2u, bitcast<vec4<u32>>(found.factors));
    }
  }
}
