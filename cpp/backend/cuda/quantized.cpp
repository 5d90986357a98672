// The ops on quantized weights.

#include "backend/cuda/ops.h"
#include "backend/cuda/product.h"

namespace anydevice::cuda {

namespace {

void multiply_by_dots(const Call& call, QuantizedParams p) {
#define ANYDEVICE_NAME(format) "quantized_dots_" #format,
  constexpr const char* kNames[] = {ANYDEVICE_QUANTIZED_FORMATS(ANYDEVICE_NAME)};
  const int64_t blocks = ceil_div(p.n, kPanelRows) * ceil_div(p.m, kFewRows);
  // A block reads 2,048 columns at once, so shorter parts would end no sooner.
  split_steps(p, lesser(2 * processors_of(call) / blocks, p.k / 2048), kBlockValues);
  in_parts(call, p, [&](const MatmulParams& sums) {
    launch(call, "quantized", kNames[static_cast<int>(call.options.format)],
           blocks_for(call, blocks * p.parts, kRowThreads), QuantizedParams{sums, p.weights});
  });
}

}  // namespace

void quantized_linear(const Call& call) {
  const QuantizedPlan plan = plan_quantized_linear(call);
  QuantizedParams p{};
  p.out = call.outputs[0].data();
  p.a = call.inputs[0].data();
  p.bias = call.input_count > 2 ? call.inputs[2].data() : nullptr;
  p.batches = 1;
  p.m = plan.m;
  p.n = plan.n;
  p.k = plan.k;
  p.out_strides = {plan.n, 1};
  p.a_strides = {plan.k, 1};
  p.activation = call.options.activation;
  p.weights = {call.inputs[1].data<uint8_t>(), plan.panel_bytes, encoding_of(call.options.format)};
  p.parts = 1;
  if (p.m <= 4 * kFewRows && is_aligned(call.inputs[0], {}, gpu::kPackBytes))
    return multiply_by_dots(call, p);
  launch(call, "quantized", "quantized_tiled",
         blocks_for(call, ceil_div(p.m, kTile) * ceil_div(p.n, kTile), kThreads), p);
}

void dequantize(const Call& call) {
  const QuantizedPlan plan = plan_dequantize(call);
  launch(call, "quantized", "dequantize",
         gpu::grid_for(limits_of(call), plan.n * plan.k / 4, 1, kThreads),
         DequantizeParams{
             {call.inputs[0].data<uint8_t>(), plan.panel_bytes, encoding_of(call.options.format)},
             call.outputs[0].data<float>(),
             call.inputs[1].data<int64_t>(),
             plan.n,
             plan.k});
}

}  // namespace anydevice::cuda
