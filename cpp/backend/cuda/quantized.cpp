// The ops on quantized weights.

#include "backend/cuda/ops.h"
#include "backend/cuda/product.h"

namespace anydevice::cuda {

namespace {

void multiply_by_dots(const QuantizedLinearCall& call, QuantizedParams p) {
  constexpr const char* kNames[] = {
#define ANYDEVICE_FORMAT(name, ...) "quantized_dots_" #name,
#include "ops/formats.def"
#undef ANYDEVICE_FORMAT
  };
  const int64_t blocks = ceil_div(p.n, kPanelRows) * ceil_div(p.m, kFewRows);
  // A block reads 2,048 columns at once, so shorter parts would end no sooner.
  split_steps(p, lesser(2 * processors_of(call) / blocks, p.k / 2048), kBlockValues);
  in_parts(call, p, [&](const MatmulParams& sums) {
    launch(call, "quantized", kNames[static_cast<int>(call.format)],
           blocks_for(call, blocks * p.parts, kRowThreads), QuantizedParams{sums, p.weights});
  });
}

}  // namespace

void compute(const QuantizedLinearCall& call) {
  const QuantizedSizes sizes = sizes_of(call);
  QuantizedParams p{};
  p.out = call.out.data();
  p.a = call.x.data();
  p.bias = data_of(call.bias);
  p.batches = 1;
  p.m = sizes.m;
  p.n = sizes.n;
  p.k = sizes.k;
  p.out_strides = {sizes.n, 1};
  p.a_strides = {sizes.k, 1};
  p.activation = call.activation;
  p.weights = {call.weights.data<uint8_t>(), sizes.panel_bytes, encoding_of(call.format)};
  p.parts = 1;
  if (p.m <= 4 * kFewRows && is_aligned(call.x, {}, gpu::kPackBytes))
    return multiply_by_dots(call, p);
  launch(call, "quantized", "quantized_tiled",
         blocks_for(call, ceil_div(p.m, kTile) * ceil_div(p.n, kTile), kThreads), p);
}

void compute(const ExpertsCall& call) {
  const ExpertsSizes sizes = sizes_of(call);
  const Encoding encoding = encoding_of(call.format);
  launch(call, "experts", kernel_name("experts", call.weights.dtype()),
         blocks_for(call, ceil_div(sizes.pairs, kFewRows) * ceil_div(sizes.n, kWarp), kRowThreads),
         ExpertsParams{sizes,
                       {static_cast<const uint8_t*>(call.weights.data()),
                        encoding.panel_bytes(sizes.k), encoding},
                       call.x.data<float>(),
                       static_cast<const float*>(data_of(call.bias)),
                       call.out.data<float>(),
                       call.activation});
}

void compute(const DequantizeCall& call) {
  const QuantizedSizes sizes = sizes_of(call);
  launch(
      call, "quantized", "dequantize",
      gpu::grid_for(limits_of(call), sizes.n * sizes.k / 4, 1, kThreads),
      DequantizeParams{{call.weights.data<uint8_t>(), sizes.panel_bytes, encoding_of(call.format)},
                       call.out.data<float>(),
                       call.rows.data<int64_t>(),
                       sizes.n,
                       sizes.k,
                       call.count});
}

}  // namespace anydevice::cuda
