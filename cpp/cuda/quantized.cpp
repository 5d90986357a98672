// The ops on quantized weights.

#include "cuda/launch.h"
#include "cuda/ops.h"

namespace anydevice::cuda {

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
  const bool few = p.m <= kFewRows;
  const int64_t blocks =
      few ? ceil_div(p.n, kPanelRows) : ceil_div(p.m, kTile) * ceil_div(p.n, kTile);
  launch(call, "quantized", few ? "quantized_dots" : "quantized_tiled",
         gpu::grid_for(limits_of(call), blocks, kThreads, kThreads), p);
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
