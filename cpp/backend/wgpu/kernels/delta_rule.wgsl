// The gated delta rule of ops/delta_rule.h. A thread takes one column of one head's state through
// this dispatch's steps.

const GATES = 0u;
const KEYS = 1u;
const STEPS = 2u;
const COLUMNS = 3u;

struct Options {
  scale: f32,
}

fn run(group: u32) {
  let column = group * THREADS + thread;
  if column >= size(COLUMNS) * size(COLUMNS + 1u) * size(COLUMNS + 2u) {
    return;
  }
  let state = state_at(column, COLUMNS);
  for (var step = 0u; step < size(STEPS); step++) {
    let token = column * size(STEPS) + step;
    let key = k_at(token, STEPS);
    let query = q_at(token, STEPS);
    let gates = gates_at(token, STEPS);
    let retention = gates_read(gates);
    var recalled = 0.0;
    for (var row = 0; row < i32(size(KEYS)); row++) {
      recalled += state_read(state + row * state_stride(KEYS)) * k_read(key + row);
    }
    let change = (v_read(v_at(token, STEPS)) - recalled * retention) * gates_read(gates + gates_stride(GATES));
    var result = 0.0;
    for (var row = 0; row < i32(size(KEYS)); row++) {
      let at = state + row * state_stride(KEYS);
      let changed = state_read(at) * retention + change * k_read(key + row);
      state_write(at, changed);
      result += changed * q_read(query + row);
    }
    out_write(out_at(token, STEPS), result * params.options.scale);
  }
}
