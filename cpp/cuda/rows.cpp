// Launches of the kernels that work along one axis: softmax, the norms, top_k and take.

#include "cuda/gpu.h"
#include "cuda/ops.h"

namespace anydevice::cuda {
namespace {

// Waits for the stream.
template <class T>
T read_back(const Call& call, const T* value) {
  const auto stream = static_cast<Stream>(call.context.stream());
  T copy = 0;
  check(driver().download(&copy, address(value), sizeof copy, stream), "read the indices");
  check(driver().synchronize_stream(stream), "finish its work");
  return copy;
}

}  // namespace

void rows(const Call& call) {
  const TensorView& x = call.inputs[0];
  const RowPlan plan = plan_rows(call);
  const int pack = 16 / x.itemsize();
  RowParams p{};
  p.rows = plan.rows;
  p.row = plan.row;
  p.out = array(call.outputs[0], pack, p.row.stride[0], steps_by_packs(p.rows, 0, 0, pack));
  p.in = array(x, pack, p.row.stride[1], steps_by_packs(p.rows, 0, 1, pack));
  if (const TensorView* weight = call.weight()) p.weight = array(*weight, pack, 1, true);
  if (const TensorView* bias = call.bias()) p.bias = array(*bias, pack, 1, true);
  p.count = p.rows.count();
  p.eps = call.options.real;
  p.float_parameters = call.has_float_parameters();
  p.op = call.op;

  int64_t width =
      lesser<int64_t>(kRowThreads, power_of_two_from(ceil_div(p.row.size, pack * kHeldPacks)));
  // Where rows lie side by side, a warp reads whole sectors only if it spans several of them.
  if (p.row.stride[1] != 1 && p.rows.level(0).stride[1] == 1 && p.count >= 1024) {
    width = lesser<int64_t>(width, 4);
  }
  p.width = static_cast<int>(width);
  const char* stem = call.op == Op::Softmax || call.op == Op::LogSoftmax ? "softmax" : "normalise";
  launch(call, kernel_name(stem, x.dtype()), p.count, p.width, p.width > kWarp ? p.width : 128, p);
}

void top_k(const Call& call) {
  const RowPlan plan = plan_rows(call);
  TopKParams p{};
  p.rows = plan.rows;
  p.row = plan.row;
  p.in = call.inputs[0].data();
  p.values = call.outputs[0].data();
  p.indices = call.outputs[1].data<int64_t>();
  p.count = p.rows.count();
  p.k = call.outputs[0].size(call.axis());
  p.room = power_of_two_from(p.k);
  p.candidates = call.context.scratch<int64_t>(2 * limit_blocks(call, p.count) * p.room);
  const auto threads =
      static_cast<int>(lesser<int64_t>(kRowThreads, round_up(ceil_div(p.row.size, 8), kWarp)));
  launch(call, kernel_name("top_k", call.inputs[0].dtype()), p.count, threads, threads, p);
}

void take(const Call& call) {
  const TakePlan plan = plan_take(call);
  const TensorView& x = call.inputs[0];
  const int pack = 16 / x.itemsize();
  TakeParams p{};
  p.outer = plan.outer;
  p.indices = plan.indices;
  p.inner = with_innermost(plan.inner);
  const auto aligned = [&](int operand) {
    return steps_by_packs(p.outer, 0, operand, pack) && steps_by_packs(p.inner, 1, operand, pack) &&
           steps_by_packs(p.indices, 0, operand, pack);
  };
  p.out = array(call.outputs[0], pack, p.inner.levels[0].stride[0], aligned(0));
  p.in = array(x, pack, p.inner.levels[0].stride[1], aligned(1) && plan.axis_stride % pack == 0);
  p.given = call.inputs[1].data();
  p.narrow = call.inputs[1].dtype() == DType::Int32;
  p.count = p.indices.count();
  p.first_bad = call.context.scratch<unsigned long long>(1);
  p.axis_size = plan.axis_size;
  p.axis_stride = plan.axis_stride;
  p.packs_per_row = ceil_div(p.inner.levels[0].size, pack);
  p.packs = p.outer.count() * p.count * p.inner.count(1) * p.packs_per_row;

  const auto stream = static_cast<Stream>(call.context.stream());
  check(driver().fill(address(p.first_bad), 0xff, sizeof *p.first_bad, stream),
        "check the indices");
  launch(call, "check_indices", p.count, 1, kThreads, p);
  if (const auto bad = static_cast<int64_t>(read_back(call, p.first_bad)); bad >= 0) {
    const int64_t at = p.indices.at(bad).of[2];
    fail_bad_index(p.narrow ? read_back(call, call.inputs[1].data<int32_t>() + at)
                            : read_back(call, call.inputs[1].data<int64_t>() + at),
                   call);
  }
  launch(call, "gather_" + std::to_string(x.itemsize()), p.packs, 1, kThreads, p);
}

}  // namespace anydevice::cuda
