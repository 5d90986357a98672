// Convolution and pooling; see kernels/window.cu.

#include "backend/cuda/launch.h"
#include "backend/cuda/ops.h"

namespace anydevice::cuda {
namespace {

void fold_planes(const Planewise& call) {
  launch(call, "window", kernel_name("fold_planes", call.out.dtype()),
         gpu::grid_for(limits_of(call), call.out.numel(), 1, kThreads),
         PlanewiseParams{call.window, call.out.data(), call.x.data(), data_of(call.weight),
                         data_of(call.bias), call.out.size(0) * call.out.size(1), call.out.size(1),
                         call.multiplier(), call.fold, call.activation});
}

}  // namespace

void compute(const ConvCall& call) {
  if (is_planewise(call)) return fold_planes(planewise(call));
  const int64_t groups = call.x.size(1) / call.weight.size(1);
  ConvParams params{};
  params.window = window_of(call);
  MatmulParams& p = params.product;
  p.out = call.out.data();
  p.a = call.weight.data();
  p.b = call.x.data();
  p.bias = data_of(call.bias);
  p.activation = call.activation;
  p.batches = call.x.size(0) * groups;
  p.m = call.out.size(1) / groups;
  p.n = params.window.outputs();
  p.k = call.weight.size(1) * params.window.taps();
  p.a_strides = {p.k, 1};
  p.parts = 1;
  const int64_t inputs = call.weight.size(1) * params.window.inputs();
  p.batch = Loop{{{groups, {p.m * p.n, p.m * p.k, inputs, p.m}},
                  {call.x.size(0), {groups * p.m * p.n, 0, groups * inputs, 0}}},
                 2};
  const int64_t tiles = p.batches * ceil_div(p.m, kTile) * ceil_div(p.n, kTile);
  launch(call, "window", kernel_name("convolve", call.out.dtype()),
         blocks_for(call, tiles, kThreads), params);
}

void compute(const PoolCall& call) { fold_planes(planewise(call)); }

}  // namespace anydevice::cuda
