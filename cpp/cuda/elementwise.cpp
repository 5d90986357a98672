// Launches of the copy, unary and binary kernels.

#include "cuda/gpu.h"
#include "cuda/ops.h"

namespace anydevice::cuda {
namespace {

void map(const Call& call, const std::string& name, int pack) {
  const TensorView& out = call.outputs[0];
  MapParams p{};
  p.loop = with_innermost(plan_elementwise(out, call.inputs, call.input_count));
  for (int operand = 0; operand <= call.input_count; ++operand) {
    p.arrays[operand] =
        array(operand == 0 ? out : call.inputs[operand - 1], pack, p.loop.levels[0].stride[operand],
              steps_by_packs(p.loop, 1, operand, pack));
  }
  p.packs_per_row = ceil_div(p.loop.levels[0].size, pack);
  p.packs = p.packs_per_row * p.loop.count(1);
  p.real = call.options.real;
  p.integer = call.options.integer;
  p.number_side = call.options.number_side;  // NOLINT(bugprone-signed-char-misuse): a number
  p.op = call.op;
  p.to = out.dtype();
  p.from = call.inputs[0].dtype();
  launch(call, name, p.packs, 1, kThreads, p);
}

void map_in_dtype(const Call& call, const char* stem) {
  map(call, kernel_name(stem, call.outputs[0].dtype()), 16 / call.outputs[0].itemsize());
}

}  // namespace

void copy(const Call& call) {
  const TensorView& out = call.outputs[0];
  if (call.op == Op::Zero) {
    const auto stream = static_cast<Stream>(call.context.stream());
    return check(driver().fill(address(out.data()), 0, out.numel() * out.itemsize(), stream),
                 "write zeros");
  }
  const DType from = call.inputs[0].dtype();
  if (from == out.dtype() && from != DType::Bool) {
    map(call, "move_" + std::to_string(out.itemsize()), 16 / out.itemsize());
  } else if (from == DType::Float64) {
    map(call, "cast_f64", kCastPack<double>);
  } else if (from >= DType::Float16) {
    map(call, "cast_f32", kCastPack<float>);
  } else {
    map(call, "cast_i64", kCastPack<int64_t>);
  }
}

void unary(const Call& call) { map_in_dtype(call, "unary"); }

void binary(const Call& call) { map_in_dtype(call, "binary"); }

}  // namespace anydevice::cuda
