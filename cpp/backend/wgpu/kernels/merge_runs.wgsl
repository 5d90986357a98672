// Merges pairs of runs. Each thread finds one candidate's place by a binary search of the other run.

// Where one side's runs lie, in candidates.
struct Side {
  first: u32,
  row_stride: u32,
  pair_stride: u32,
  length: u32,
}

struct Options {
  left: Side,
  right: Side,
  // The length of a merged run.
  length: u32,
  pairs_per_row: u32,
  // The pairs of a row that have a right run. The last may lack one.
  whole_pairs: u32,
  items: u32,
}

fn candidate(on_left: bool, row: u32, pair: u32, offset: u32) -> Candidate {
  let o = params.options;
  if on_left {
    return left_pack(o.left.first + row * o.left.row_stride + pair * o.left.pair_stride + offset);
  }
  if pair >= o.whole_pairs {
    return PADDING;
  }
  return right_pack(o.right.first + row * o.right.row_stride + pair * o.right.pair_stride + offset);
}

fn run(group: u32) {
  let o = params.options;
  let item = group * THREADS + thread;
  if item >= o.items {
    return;
  }
  let both = o.left.length + o.right.length;
  let row = item / both / o.pairs_per_row;
  let pair = item / both % o.pairs_per_row;
  let on_left = item % both < o.left.length;
  let offset = item % both - select(o.left.length, 0u, on_left);
  let own = candidate(on_left, row, pair, offset);
  // Count the other run's candidates that go first. Only paddings are equal, and the left's go first.
  var low = 0u;
  var high = select(o.left.length, o.right.length, on_left);
  while low < high {
    let middle = (low + high) / 2u;
    let other = candidate(!on_left, row, pair, middle);
    if select(!comes_before(own, other), comes_before(other, own), on_left) {
      low = middle + 1u;
    } else {
      high = middle;
    }
  }
  if offset + low < o.length {
    merged_set_pack(item / both * o.length + offset + low, own);
  }
}
