// Pools, and convolutions whose filters each read one channel. A thread makes one output.

// `Fold` of ops/window.h.
const WEIGHTED = 0u;
const MEAN = 2u;

fn run(group: u32) {
  let outputs = size(COLUMNS) * size(ROWS);
  let own = group * THREADS + thread;
  let plane = own / outputs;
  if plane >= size(FILTERS) * size(GROUPS) * size(GROUPS + 1u) {
    return;
  }
  let source = x_at(plane, FILTERS);
  let weights = weight_at(plane, FILTERS);
  var result = bias_of(plane);
  var is_first = true;
  for (var term = 0u; term < size(TERMS); term++) {
    let position = position_of(own % outputs, term);
    if is_inside(position) {
      let value = input_at(source, position);
      if params.options.fold == WEIGHTED {
        result += value * weight_read(weights + i32(term) * weight_stride(TERMS));
      } else if params.options.fold == MEAN {
        result += value;
      } else if is_first || is_nan(value) || (!is_nan(result) && value > result) {
        result = value;
      }
      is_first = false;
    } else if params.options.fold == WEIGHTED {
      // The padding's zero times a weight that is not finite is NaN, which a driver may not keep.
      let weight = weight_read(weights + i32(term) * weight_stride(TERMS));
      result = select(result, nan(), !is_finite(weight));
    }
  }
  if params.options.fold == MEAN {
    result /= Real(size(TERMS));
  }
  out_write(out_at(own, COLUMNS), activate(result));
}
