// Combining one value from each thread of a team. The whole workgroup must call these together.

// The threads whose numbers differ only in the bits from `first` to before `end`, which are powers
// of two. With `first` at 1, that is `end` neighbouring threads.
struct Team {
  first: u32,
  end: u32,
}

var<workgroup> exchanged: array<vec4<u32>, THREADS>;

// The value that thread number (thread ^ distance) passed.
fn exchange(value: vec4<u32>, distance: u32) -> vec4<u32> {
  if distance < SUBGROUP {
    return shuffle(value, distance);
  }
  exchanged[thread] = value;
  workgroupBarrier();
  let other = exchanged[thread ^ distance];
  // The next call must not overwrite what a slower thread has yet to read.
  workgroupBarrier();
  return other;
}

fn exchange_reals(values: Real4, distance: u32) -> Real4 {
  var bits = narrow(values, REAL);
  bits.low = exchange(bits.low, distance);
  if REAL == FLOAT64 {
    bits.high = exchange(bits.high, distance);
  }
  return widen(bits, REAL);
}

// These two work on each of the four values apart, and give the result to every thread of the team.

fn team_sum(own: Real4, team: Team) -> Real4 {
  var values = own;
  for (var distance = team.first; distance < team.end; distance *= 2u) {
    values += exchange_reals(values, distance);
  }
  return values;
}

// A NaN may be missed.
fn team_max(own: Real4, team: Team) -> Real4 {
  var values = own;
  for (var distance = team.first; distance < team.end; distance *= 2u) {
    values = max(values, exchange_reals(values, distance));
  }
  return values;
}

fn sum_of(values: Real4) -> Real {
  return (values.x + values.y) + (values.z + values.w);
}

fn max_of(values: Real4) -> Real {
  return max(max(values.x, values.y), max(values.z, values.w));
}

// This thread's share when each of `count` items goes to `width` neighbouring threads.
struct Share {
  item: u32,
  // Its number within the team.
  lane: u32,
  // A team past the last item repeats that item, to keep the workgroup together, and writes nothing.
  writes: bool,
  team: Team,
}

fn share_of(group: u32, count: u32, width: u32) -> Share {
  let item = group * (THREADS / width) + thread / width;
  return Share(min(item, count - 1u), thread % width, item < count, Team(1u, width));
}
