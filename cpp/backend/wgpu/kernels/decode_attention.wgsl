// Attention for a few queries, as in generating one token, whose time is that of reading the keys
// and values. A workgroup takes one query, and one part that has a key for each thread.

// The threads that share the product of the query with one key.
const WIDTH = 4u;

// First each key's product with the query, and then its weight.
var<workgroup> by_key: array<Real, THREADS>;

fn run(group: u32) {
  let part = group % parts_here();
  let row = group / parts_here();
  let query = row % size(QUERIES);
  let head = row / size(QUERIES);
  enter_sequence(head);
  let first_key = part * THREADS;
  let keys = min(THREADS, max(keys_seen_by(query), first_key) - first_key);
  let skipped = max(first_key_of(query), first_key) - first_key;
  if keys <= skipped {
    for (var column = thread * 4u; column < size(COLUMNS); column += THREADS * 4u) {
      write_results(row, part, column, Real4(), LOWEST, ZERO);
    }
    return;
  }

  let q_start = q_at(row, QUERIES);
  let k_start = k_at(head, HEADS);
  for (var first = 0u; first < keys; first += THREADS / WIDTH) {
    let key = first + thread / WIDTH;
    let key_start = k_start + i32(first_key + key) * k_stride(KEYS);
    var sums = Real4();
    for (var at = thread % WIDTH * 4u; key >= skipped && key < keys && at < size(FEATURES); at += WIDTH * 4u) {
      sums = fma(q_read_pack(q_start, FEATURES, at), k_read_pack(key_start, FEATURES, at), sums);
    }
    let product = team_sum(Real4(sum_of(sums)), Team(1u, WIDTH)).x;
    if thread % WIDTH == 0u {
      by_key[key] = product;
    }
  }
  workgroupBarrier();

  let everyone = Team(1u, THREADS);
  let score = score_of(by_key[thread], mask_at(head, HEADS), query, first_key + thread);
  let largest = team_max(Real4(max(score, LOWEST)), everyone).x;
  let weight = weight_of(score, largest);
  by_key[thread] = weight;
  let total = team_sum(Real4(weight), everyone).x;
  workgroupBarrier();

  // Now `width` threads lie side by side along the columns, and the rest share out the keys.
  let width = params.options.width;
  let v_start = v_at(head, HEADS) + i32(first_key) * v_stride(KEYS);
  for (var first = 0u; first < size(COLUMNS); first += width * 4u) {
    let column = first + thread % width * 4u;
    var sums = Real4();
    for (var key = skipped + thread / width; key < keys; key += THREADS / width) {
      sums += weighted(by_key[key], v_read_pack(v_start + i32(key) * v_stride(KEYS), COLUMNS, column));
    }
    sums = team_sum(sums, Team(width, THREADS));
    if thread < width {
      write_results(row, part, column, sums, largest, total);
    }
  }
}
