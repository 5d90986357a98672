// The options of the kernels that read weights by rows.

// `WeightOptions` of weight_options.h.
struct Options {
  bits: u32,
  // `Codes` and `Scales` of ops/quantized.h.
  codes: u32,
  scales: u32,
  // Where the parts of a superblock start, and its size, in words.
  factors_start: u32,
  codes_start: u32,
  superblock_words: u32,
  // A multiplier that divides by the bits which a code leaves of a byte, in units of 1/256.
  spare_reciprocal: u32,
  activation: u32,
  has_bias: u32,
  // Whether `out` has the sums of earlier pieces of the inner axis, or there is an addend.
  adds: u32,
  // The number of the first panel that this dispatch has.
  first_panel: u32,
  all_rows_low: u32,
  all_rows_high: u32,
  // Of linears.wgsl. Without a norm it is negative.
  eps: f32,
  has_factors: u32,
  // Of experts.wgsl, whose workgroups may be spread over several dispatches.
  first_group: u32,
}
