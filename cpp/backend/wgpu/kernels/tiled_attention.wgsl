// Attention for many queries. A workgroup makes one part of 64 queries by 64 columns of one head.
// It takes 64 keys at a time, and rescales its sums whenever a query's largest score rises.

// Whether any value so far has been NaN or infinite.
var<workgroup> met_special_value: atomic<u32>;

// As multiply_tiles(), but the values of masked keys are skipped.
fn multiply_unmasked(sums: Block) -> Block {
  var block = sums;
  for (var step = 0u; step < STEPS; step++) {
    let weights = four_from(LEFT + step * PITCH + own_row());
    let values = four_from(RIGHT + step * PITCH + own_column());
    block = add_blocks(block, Block(
      weighted(weights.x, values),
      weighted(weights.y, values),
      weighted(weights.z, values),
      weighted(weights.w, values),
    ));
  }
  return block;
}

// This thread's block of the scores of a tile of queries and keys.
fn tile_scores(head: u32, first_query: u32, first_key: u32) -> Block {
  let q_start = q_at(head, HEADS);
  let k_start = k_at(head, HEADS);
  var block = Block();
  for (var step = 0u; step < size(FEATURES); step += STEPS) {
    q_fetch(LEFT, q_start, FEATURES, step, QUERIES, first_query);
    k_fetch(RIGHT, k_start, FEATURES, step, KEYS, first_key);
    workgroupBarrier();
    block = multiply_tiles(block);
    workgroupBarrier();
  }
  let mask_start = mask_at(head, HEADS);
  let key = first_key + own_column();
  for (var row = 0u; row < 4u; row++) {
    let query = first_query + own_row() + row;
    block = rotate(block, Real4(
      score_of(block[0].x, mask_start, query, key),
      score_of(block[0].y, mask_start, query, key + 1u),
      score_of(block[0].z, mask_start, query, key + 2u),
      score_of(block[0].w, mask_start, query, key + 3u),
    ));
  }
  return block;
}

// This thread's block of the product of a tile of weights with the values of those keys.
fn weigh_values(weights: Block, head: u32, first_key: u32, first_column: u32) -> Block {
  let v_start = v_at(head, HEADS);
  var block = Block();
  for (var step = 0u; step < TILE && first_key + step < size(KEYS); step += STEPS) {
    if own_column() / STEPS == step / STEPS {
      let slot = LEFT + (own_column() - step) * PITCH + own_row();
      put(slot, PITCH, weights[0]);
      put(slot + 1u, PITCH, weights[1]);
      put(slot + 2u, PITCH, weights[2]);
      put(slot + 3u, PITCH, weights[3]);
    }
    let v = v_fetch(RIGHT, v_start, KEYS, first_key + step, COLUMNS, first_column);
    if !(is_finite(v.x) && is_finite(v.y) && is_finite(v.z) && is_finite(v.w)) {
      atomicStore(&met_special_value, 1u);
    }
    workgroupBarrier();
    if atomicLoad(&met_special_value) == 0u {
      block = multiply_tiles(block);
    } else {
      block = multiply_unmasked(block);
    }
    workgroupBarrier();
  }
  return block;
}

fn run(group: u32) {
  let column_tiles = ceil_div(size(COLUMNS), TILE);
  let query_tiles = ceil_div(size(QUERIES), TILE);
  let first_column = group % column_tiles * TILE;
  let first_query = group / column_tiles % query_tiles * TILE;
  let part = group / column_tiles / query_tiles % parts_here();
  let head = group / column_tiles / query_tiles / parts_here();
  enter_sequence(head);
  let end = min(keys_seen_by(first_query + TILE - 1u), (part + 1u) * params.options.part_length);
  // The threads that have the same four queries.
  let team = Team(1u, 16u);
  atomicStore(&met_special_value, 0u);
  workgroupBarrier();

  // The first two have one value for each of those queries.
  var largest = Real4(LOWEST);
  var totals = Real4();
  var sums = Block();
  for (var key = max(part * params.options.part_length, first_key_of(first_query) / TILE * TILE); key < end; key += TILE) {
    var block = tile_scores(head, first_query, key);
    let own = Real4(max_of(block[0]), max_of(block[1]), max_of(block[2]), max_of(block[3]));
    let earlier = largest;
    largest = team_max(max(largest, own), team);
    let rescale = exponential4(earlier - largest);
    for (var row = 0u; row < 4u; row++) {
      let top = largest[row];
      block = rotate(block, Real4(
        weight_of(block[0].x, top),
        weight_of(block[0].y, top),
        weight_of(block[0].z, top),
        weight_of(block[0].w, top),
      ));
    }
    let added = Real4(sum_of(block[0]), sum_of(block[1]), sum_of(block[2]), sum_of(block[3]));
    totals = fma(totals, rescale, added);
    sums = Block(sums[0] * rescale.x, sums[1] * rescale.y, sums[2] * rescale.z, sums[3] * rescale.w);
    sums = add_blocks(sums, weigh_values(block, head, key, first_column));
  }
  totals = team_sum(totals, team);

  for (var row = 0u; row < 4u && first_query + own_row() + row < size(QUERIES); row++) {
    let query = first_query + own_row() + row;
    write_results(head * size(QUERIES) + query, part, first_column + own_column(), sums[0], largest[row], totals[row]);
    sums = rotate(sums, Real4());
  }
}
