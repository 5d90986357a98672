// Reductions. The levels before `first_kept` are the reduced ones. backend/gpu_common/work.h describes the stages.

// `Combine` and `Outcome` of ops/reduction.h. COMBINE and OUTCOME are the op's.
const ADD = 0u;
const SMALLER = 2u;
const MULTIPLY = 3u;
const MEAN = 1u;
const POSITION = 2u;

const ALONG = 0u;
const ACROSS = 1u;
const MERGE_PARTS = 2u;

struct Options {
  // How many elements the whole reduction has for each output, as a Real.
  whole_length: U64,
  // The position of this dispatch's first element among those.
  first_position: U64,
  stage: u32,
  first_kept: u32,
  outputs: u32,
  // The elements that this dispatch has for each output.
  length: u32,
  width: u32,
  // This dispatch makes `parts` of each output's `all_parts`, from number `first_part` on.
  parts: u32,
  first_part: u32,
  all_parts: u32,
}

// A result so far. A sum or a product is in xy, and a product of floats has its power of two apart, in
// zw, so that it cannot overflow. Otherwise xy is the best key, and zw is its position.
alias State = vec4<u32>;

fn nothing() -> State {
  if COMBINE == MULTIPLY {
    return State(select(U64(1u, 0u), bits_of(ONE), is_float(x_dtype)), U64());
  }
  return State(0u, 0u, 1u, 1u) * select(0xffffffffu, 0u, COMBINE == ADD);
}

// A float as a factor from 1 to 2 in size, and a power of two. Zero, infinity and NaN stay as they are.
fn factor_of(x: Real) -> State {
  let parts = decode(bits_of(x), REAL);
  if !parts.finite || is_zero(parts.mantissa) {
    return State(bits_of(x), U64());
  }
  let digits = shift_right(parts.mantissa & ~TOP_BIT, 63u - fraction_width(REAL)) | bits_of(ONE);
  return State(digits | (bits_of(x) & sign_bit(REAL)), extend(U64(u32(parts.exponent), 0u), INT32));
}

fn product_of(state: State) -> Real {
  let fits = all(extend(U64(state.z, 0u), INT32) == state.zw);
  let most = 2 * exponent_bias(REAL) - 2;
  let power = select(select(most, -most, i32(state.w) < 0), clamp(i32(state.z), -most, most), fits);
  return opaque(real_from(state.xy) * power_of_two(power / 2)) * power_of_two(power - power / 2);
}

fn state_of(bits: U64, position: u32) -> State {
  if COMBINE == MULTIPLY && is_float(x_dtype) {
    return factor_of(widen(repeated(bits), x_dtype).x);
  }
  if COMBINE == ADD || COMBINE == MULTIPLY {
    if is_float(x_dtype) {
      return State(bits_of(widen(repeated(bits), x_dtype).x), U64());
    }
    return State(extend(bits, x_dtype), U64());
  }
  // The two zeros are a tie, which the first of them wins.
  var key = to_key(select(bits, U64(), OUTCOME == POSITION && is_minus_zero(bits, x_dtype)), x_dtype);
  key = select(select(key, ~key, COMBINE == SMALLER), ALL_ONES, are_nan_bits(bits, x_dtype));
  return State(key, add64(params.options.first_position, U64(position, 0u)));
}

fn merge(a: State, b: State) -> State {
  if COMBINE == MULTIPLY {
    if is_float(x_dtype) {
      // A product of two factors is under 4 in size, so one halving makes it a factor.
      let product = real_from(a.xy) * real_from(b.xy);
      let carry = abs(product) >= 2;
      let power = add64(add64(a.zw, b.zw), U64(u32(carry), 0u));
      return State(bits_of(select(product, product * 0.5, carry)), power);
    }
    return State(multiply64(a.xy, b.xy), U64());
  }
  if COMBINE == ADD {
    if is_float(x_dtype) {
      return State(bits_of(real_from(a.xy) + real_from(b.xy)), U64());
    }
    return State(add64(a.xy, b.xy), U64());
  }
  let earlier = OUTCOME == POSITION && all(a.xy == b.xy) && is_below(b.zw, a.zw);
  return select(a, b, is_below(a.xy, b.xy) || earlier);
}

fn merge_team(own: State, team: Team) -> State {
  var state = own;
  for (var distance = team.first; distance < team.end; distance *= 2u) {
    state = merge(state, exchange(state, distance));
  }
  return state;
}

// One result so far for each element of a pack.
alias States = array<State, 4>;

// Takes in the elements that are `present`, which are at `positions`.
fn merge_pack(states: States, bits: Bits, present: vec4<bool>, positions: vec4<u32>) -> States {
  return States(
    merge(states[0], select(nothing(), state_of(element(bits, 0u), positions.x), present.x)),
    merge(states[1], select(nothing(), state_of(element(bits, 1u), positions.y), present.y)),
    merge(states[2], select(nothing(), state_of(element(bits, 2u), positions.z), present.z)),
    merge(states[3], select(nothing(), state_of(element(bits, 3u), positions.w), present.w)),
  );
}

fn write_result(output: u32, state: State) {
  let at = out_at(output, params.options.first_kept);
  if OUTCOME == POSITION {
    out_store(at, state.zw);
  } else if COMBINE == MULTIPLY && is_float(x_dtype) {
    out_write(at, product_of(state));
  } else if COMBINE != ADD && COMBINE != MULTIPLY {
    out_store(at, from_key(select(state.xy, ~state.xy, COMBINE == SMALLER), x_dtype));
  } else if OUTCOME == MEAN {
    let count = real_from(params.options.whole_length);
    out_write(at, select(real_from(state.xy) / count, nan(), count == 0));
  } else if is_float(x_dtype) {
    out_write(at, real_from(state.xy));
  } else {
    out_store(at, state.xy);
  }
}

fn write_part(output: u32, part: u32, state: State) {
  let o = params.options;
  if o.all_parts == 1u {
    write_result(output, state);
  } else {
    partials_set_pack(output * o.all_parts + o.first_part + part, state);
  }
}

// A team takes one part of one output, and its packs lie along level 0.
fn along(group: u32) {
  let o = params.options;
  let share = share_of(group, o.outputs * o.parts, o.width);
  let output = share.item / o.parts;
  let part = share.item % o.parts;
  let start = x_at(output, o.first_kept);
  let packs_per_row = ceil_div(size(0u), 4u);
  let packs = packs_per_row * (o.length / max(size(0u), 1u));
  let each = ceil_div(packs, o.parts);
  var states = States(nothing(), nothing(), nothing(), nothing());
  for (var pack = part * each + share.lane; pack < min(packs, (part + 1u) * each); pack += o.width) {
    var row = 0u;
    if o.first_kept > 1u {
      row = pack / packs_per_row;
    }
    let column = (pack - row * packs_per_row) * 4u;
    let bits = x_load_pack(start + x_offset(row, 1u, o.first_kept), 0u, column);
    let positions = row * size(0u) + column + vec4(0u, 1u, 2u, 3u);
    states = merge_pack(states, bits, within(0u, column), positions);
  }
  let own = merge(merge(states[0], states[1]), merge(states[2], states[3]));
  let state = merge_team(own, share.team);
  if share.writes && share.lane == 0u {
    write_part(output, part, state);
  }
}

// A workgroup takes one part of `width` packs of neighbouring outputs.
fn across(group: u32) {
  let o = params.options;
  let tiles_per_line = ceil_div(size(o.first_kept), 4u * o.width);
  let part = group % o.parts;
  let line = group / o.parts / tiles_per_line;
  let column = (group / o.parts % tiles_per_line * o.width + thread % o.width) * 4u;
  let start = x_at(line, o.first_kept + 1u);
  let present = within(o.first_kept, column);
  let each = ceil_div(o.length, o.parts);
  let end = min(o.length, (part + 1u) * each);
  var states = States(nothing(), nothing(), nothing(), nothing());
  for (var step = part * each + thread / o.width; step < end; step += THREADS / o.width) {
    let bits = x_load_pack(start + x_offset(step, 0u, o.first_kept), o.first_kept, column);
    states = merge_pack(states, bits, present, vec4(step));
  }
  for (var lane = 0u; lane < 4u; lane++) {
    let state = merge_team(states[0], Team(o.width, THREADS));
    if thread < o.width && present[lane] {
      write_part(line * size(o.first_kept) + column + lane, part, state);
    }
    // Indexing the array by a variable would move it out of registers.
    states = States(states[1], states[2], states[3], nothing());
  }
}

// A team takes one output.
fn merge_parts(group: u32) {
  let o = params.options;
  let share = share_of(group, o.outputs, o.width);
  var state = nothing();
  for (var part = share.lane; part < o.all_parts; part += o.width) {
    state = merge(state, partials_pack(share.item * o.all_parts + part));
  }
  state = merge_team(state, share.team);
  if share.writes && share.lane == 0u {
    write_result(share.item, state);
  }
}

fn run(group: u32) {
  if params.options.stage == ALONG {
    along(group);
  } else if params.options.stage == ACROSS {
    across(group);
  } else {
    merge_parts(group);
  }
}
