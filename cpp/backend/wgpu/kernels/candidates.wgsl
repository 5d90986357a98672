// What the kernels of `top_k` and `sort` share. It is a merge sort that keeps only the first k of each
// run. The runs of all rows lie one after another in scratch memory.

// The value's key, its position in the row, and whether it is -0, whose key is that of 0. The
// highest key comes first, so for an ascending sort its bits are flipped.
alias Candidate = vec4<u32>;

// It fills a run that has too few values, and comes after them all.
const PADDING = Candidate(0u, 0u, 0xffffffffu, 0u);

fn comes_before(a: Candidate, b: Candidate) -> bool {
  return is_below(b.xy, a.xy) || (all(a.xy == b.xy) && a.z < b.z);
}
