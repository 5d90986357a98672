// From the products of queries and keys to weights, and from sums of weighted values to results.

fn parts_here() -> u32 {
  return max(1u, ceil_div(size(KEYS), params.options.part_length));
}

// The diagonals of the options, and the keys of this dispatch that count, for this workgroup's sequence.
var<private> diagonal: i32;
var<private> left_diagonal: i32;
var<private> key_count: i32;

fn enter_sequence(head: u32) {
  let o = params.options;
  diagonal = o.diagonal;
  left_diagonal = o.left_diagonal;
  key_count = i32(size(KEYS));
  if o.all_keys != 0 {
    let given = i32(min(lengths_load(lengths_at(head, HEADS)).x, u32(o.all_keys)));
    diagonal -= o.all_keys - given;
    left_diagonal -= o.all_keys - given;
    key_count = clamp(given - o.first_key, 0, key_count);
  }
}

fn first_key_of(query: u32) -> u32 {
  return u32(max(i32(query) + left_diagonal, 0));
}

fn keys_seen_by(query: u32) -> u32 {
  return u32(clamp(i32(query) + diagonal, 0, key_count));
}

fn is_masked(score: Real) -> bool {
  return all(bits_of(score) == (infinity_bits(REAL) | sign_bit(REAL)));
}

// The score of a key, given its product with the query. It is -inf if the key is masked.
// `mask_start` is the mask's index at the head's first query and key.
fn score_of(product: Real, mask_start: i32, query: u32, key: u32) -> Real {
  let masked = flip_sign(infinity(), true);
  if query >= size(QUERIES) || key < first_key_of(query) || key >= keys_seen_by(query) {
    return masked;
  }
  var score = product * real_from(params.options.scale);
  if !is_zero(params.options.softcap) && !is_nan(score) {
    score = hyperbolic_tangent(score) * real_from(params.options.softcap);
  }
  if params.options.has_mask == 0u {
    return score;
  }
  let at = mask_start + i32(query) * mask_stride(QUERIES) + i32(key) * mask_stride(KEYS);
  if mask_dtype == BOOL {
    return select(masked, score, mask_load(at).x != 0u);
  }
  let bias = mask_read(at);
  return select(score + bias, masked, is_masked(bias));
}

// A masked key's weight is -0. Its value must then be skipped, since it may be NaN or infinite.
fn weight_of(score: Real, largest: Real) -> Real {
  return select(exponential(score - largest), real_from(sign_bit(REAL)), is_masked(score));
}

fn weighted(weight: Real, values: Real4) -> Real4 {
  return select(weight * values, Real4(), is_minus_zero(bits_of(weight), REAL));
}

// Writes a pack of one query's results. `row` counts the queries of all heads.
fn write_results(row: u32, part: u32, column: u32, sums: Real4, largest: Real, total: Real) {
  let first = out_at(row, QUERIES);
  if params.options.all_parts == 1u {
    // A query with no key to attend to gives zeros.
    out_write_pack(first, COLUMNS, column, select(sums / with_sink(row, largest, total), Real4(), is_zero_sum(total)));
    return;
  }
  let start = first + i32(params.options.first_part + part) * part_stride();
  out_write_pack(start, COLUMNS, column, sums);
  if column == 0u {
    out_write(start + i32(size(COLUMNS)), largest);
    out_write(start + i32(size(COLUMNS)) + 1, total);
  }
}
