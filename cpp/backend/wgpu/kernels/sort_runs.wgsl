// Sorts each `chunk` neighbouring elements along level 0 into a run, by a bitonic network.

const SLOTS = 2u * THREADS;

struct Options {
  // A power of two, up to SLOTS.
  chunk: u32,
  // How many of a chunk's values its run keeps.
  length: u32,
  runs: u32,
  // The position in the whole row of this dispatch's first element.
  first_position: u32,
  ascending: u32,
}

var<workgroup> slots: array<Candidate, SLOTS>;

fn candidate(run: u32, offset: u32) -> Candidate {
  let o = params.options;
  let runs_per_row = ceil_div(size(0u), o.chunk);
  let column = run % runs_per_row * o.chunk + offset;
  if run >= o.runs || column >= size(0u) {
    return PADDING;
  }
  let bits = x_load(x_at(run / runs_per_row, 1u) + i32(column) * x_stride(0u));
  let key = sort_key(bits, x_dtype) ^ select(U64(), ALL_ONES, o.ascending != 0u);
  return Candidate(key, o.first_position + column, u32(is_minus_zero(bits, x_dtype)));
}

fn run(group: u32) {
  let o = params.options;
  let first_run = group * (SLOTS / o.chunk);
  for (var slot = thread; slot < SLOTS; slot += THREADS) {
    slots[slot] = candidate(first_run + slot / o.chunk, slot % o.chunk);
  }
  for (var span = 2u; span <= o.chunk; span *= 2u) {
    for (var distance = span / 2u; distance > 0u; distance /= 2u) {
      workgroupBarrier();
      let low = 2u * thread - (thread & (distance - 1u));
      let a = slots[low];
      let b = slots[low + distance];
      let forward = (low & span) == 0u || span == o.chunk;
      if comes_before(b, a) == forward {
        slots[low] = b;
        slots[low + distance] = a;
      }
    }
  }
  workgroupBarrier();
  for (var slot = thread; slot < SLOTS; slot += THREADS) {
    let own_run = first_run + slot / o.chunk;
    if own_run < o.runs && slot % o.chunk < o.length {
      runs_set_pack(own_run * o.length + slot % o.chunk, slots[slot]);
    }
  }
}
