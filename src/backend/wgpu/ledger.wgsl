// The last dispatch of each compute pass; see ledger.rs.

struct Tick {
  expected: u32,
  follows_clears: u32,
}

struct Ledger {
  count: u32,
  // Each run of clears ends by clearing this too.
  uncleared: u32,
}

@group(0) @binding(0) var<uniform> tick: Tick;
@group(0) @binding(1) var<storage, read_write> ledger: Ledger;

@compute @workgroup_size(1)
fn main() {
  if ledger.count == tick.expected && (tick.follows_clears & ledger.uncleared) == 0u {
    ledger = Ledger(tick.expected + 1u, 1u);
  }
}
