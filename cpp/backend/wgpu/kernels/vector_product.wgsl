// A product with at most four rows, whose time is that of reading b. A team makes one part of one
// column. Its threads are neighbours unless b's columns are, so that neighbours read neighbours.

fn row_product(start: i32, row: u32, step: u32, b: Real4) -> Real {
  if row >= size(ROWS) {
    return ZERO;
  }
  return sum_of(a_read_pack(start + i32(row) * a_stride(ROWS), INNER, step) * b);
}

fn run(group: u32) {
  let o = params.options;
  let teams = THREADS / o.width;
  let across = o.across != 0u;
  let lane = select(thread % o.width, thread / teams, across);
  let groups_per_part = ceil_div(size(COLUMNS), teams);
  let column = group % groups_per_part * teams + select(thread / o.width, thread % teams, across);
  let part = group / groups_per_part % parts_here();
  let matrix = group / groups_per_part / parts_here();
  let a_start = a_at(matrix, BATCH);
  let b_start = b_at(matrix, BATCH) + i32(column) * b_stride(COLUMNS);
  let end = select(0u, min(size(INNER), (part + 1u) * o.part_length), column < size(COLUMNS));

  var sums = Real4();
  for (var step = part * o.part_length + lane * 4u; step < end; step += o.width * 4u) {
    let b = b_read_pack(b_start, INNER, step);
    sums += Real4(
      row_product(a_start, 0u, step, b),
      row_product(a_start, 1u, step, b),
      row_product(a_start, 2u, step, b),
      row_product(a_start, 3u, step, b),
    );
  }
  sums = team_sum(sums, Team(select(1u, teams, across), select(o.width, THREADS, across)));
  if lane == 0u && column < size(COLUMNS) {
    let start = out_start(matrix, part) + i32(column) * out_stride(COLUMNS);
    out_write_pack(start, ROWS, 0u, finish(sums, bias_at(column, COLUMNS), ROWS, 0u));
  }
}
