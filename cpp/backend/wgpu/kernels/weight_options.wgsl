// The options of the kernels that read weights by rows.

// `WeightOptions` of weight_options.h.
struct Options {
  activation: u32,
  has_bias: u32,
  // Whether `out` has the sums of earlier pieces of the inner axis, or there is an addend.
  adds: u32,
  // The number of the first panel that this dispatch has.
  first_panel: u32,
  all_rows_low: u32,
  all_rows_high: u32,
  // Of the fused products. Without a norm it is negative.
  eps: f32,
  has_factors: u32,
  // Of the products with experts, whose workgroups may be spread over several dispatches.
  first_group: u32,
}
