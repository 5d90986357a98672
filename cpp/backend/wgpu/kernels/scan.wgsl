// Cumulative sums along level 0, or with MULTIPLIES products; see gpu::Scan. A result is the bits of a
// Real, or a 64-bit integer.

struct Options {
  // Whether this dispatch writes each part's total, rather than the results.
  finds_totals: u32,
  rows: u32,
  width: u32,
  part_length: u32,
  // This dispatch has the parts from `first_part` on, of each row's `all_parts`.
  first_part: u32,
  all_parts: u32,
}

fn join(a: U64, b: U64) -> U64 {
  if is_float(x_dtype) {
    return bits_of(select(real_from(a) + real_from(b), real_from(a) * real_from(b), MULTIPLIES));
  }
  return select(add64(a, b), multiply64(a, b), MULTIPLIES);
}

fn none() -> U64 {
  return select(U64(u32(MULTIPLIES), 0u), bits_of(Real(MULTIPLIES)), is_float(x_dtype));
}

fn term(bits: Bits, lane: u32) -> U64 {
  if is_float(x_dtype) {
    return bits_of(widen(bits, x_dtype)[lane]);
  }
  return extend(element(bits, lane), x_dtype);
}

fn run(group: u32) {
  let o = params.options;
  let share = share_of(group, o.rows * ceil_div(size(0u), o.part_length), o.width);
  // Neighbouring teams take neighbouring rows.
  let row = share.item % o.rows;
  let part = share.item / o.rows;
  let own_total = i32(row * o.all_parts + o.first_part + part);
  var start = none();
  if o.finds_totals == 0u && o.first_part + part > 0u {
    start = totals_load(own_total - 1);
  }
  var so_far = none();
  for (var done = 0u; done < min(o.part_length, size(0u)); done += 4u * o.width) {
    let column = part * o.part_length + done + 4u * share.lane;
    var bits = Bits();
    if share.writes {
      bits = x_load_pack(x_at(row, 1u), 0u, column);
    }
    let a = term(bits, 0u);
    let b = join(a, term(bits, 1u));
    let c = join(b, term(bits, 2u));
    let d = join(c, term(bits, 3u));
    // After each round, `total` is that of twice as many threads.
    var total = d;
    var before = none();
    for (var distance = 1u; distance < o.width; distance *= 2u) {
      let other = exchange(vec4(total, U64()), distance).xy;
      before = select(before, join(before, other), (share.lane & distance) != 0u);
      total = join(total, other);
    }
    if o.finds_totals == 0u && share.writes {
      let base = join(join(before, so_far), start);
      var sums = elements(join(a, base), join(b, base), join(c, base), join(d, base));
      if is_float(x_dtype) {
        sums = narrow(widen(sums, REAL), out_dtype);
      }
      out_store_pack(out_at(row, 1u), 0u, column, sums);
    }
    so_far = join(so_far, total);
  }
  if o.finds_totals != 0u && share.writes && share.lane == 0u {
    totals_store(own_total, so_far);
  }
}
