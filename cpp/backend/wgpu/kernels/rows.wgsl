// The frame of softmax and the norms, along level 0. A team takes one part of one row.
//
// A short row is one part, and takes one dispatch. For a long row, a first dispatch saves each
// part's statistics, and a second merges those and writes the results.

const WHOLE = 0u;
const SAVE = 1u;
const FINISH = 2u;

struct Options {
  eps: U64,
  stage: u32,
  rows: u32,
  width: u32,
  part_length: u32,
  // This dispatch has the parts from `first_part` on, of each row's `all_parts`.
  first_part: u32,
  all_parts: u32,
  has_weight: u32,
  has_bias: u32,
}

// The packs of x that one thread takes: those at `first`, `first + step` and so on, before `end`.
struct Span {
  start: i32,
  first: u32,
  end: u32,
  step: u32,
}

// The saved statistics of a row's part. Each op has its own meaning for the four values.
fn saved(row: u32, part: u32) -> Real4 {
  return widen_pack(saved_pack(row * params.options.all_parts + part));
}

fn run(group: u32) {
  let o = params.options;
  let parts = ceil_div(size(0u), o.part_length);
  let share = share_of(group, o.rows * parts, o.width);
  let row = share.item / parts;
  let part = share.item % parts;
  let first = part * o.part_length;
  let end = min(size(0u), first + o.part_length);
  let span = Span(x_at(row, 1u), first + share.lane * 4u, end, o.width * 4u);
  var found = Real4();
  if o.stage == FINISH {
    found = merge_statistics(row, share);
  } else {
    found = statistics(span, first, share.team);
  }
  if !share.writes {
    return;
  }
  if o.stage == SAVE {
    if share.lane == 0u {
      saved_set_pack(row * o.all_parts + o.first_part + part, narrow_pack(found));
    }
    return;
  }
  let start = out_at(row, 1u);
  let ready = prepare(found);
  for (var column = span.first; column < span.end; column += span.step) {
    out_write_pack(start, 0u, column, apply_$OP(x_read_pack(span.start, 0u, column), ready, column));
  }
}
