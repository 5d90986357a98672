// Every family but matmul, which has a file of its own. gpu/plan.h divides the work, and these
// functions add the addresses and name the kernel.

#include "cuda/ops.h"

#include "cuda/gpu.h"
#include "cuda/launch.h"

namespace anydevice::cuda {
namespace {

Stream stream_of(const Call& call) { return static_cast<Stream>(call.context.stream()); }

void map(const Call& call, const char* file, const std::string& name, int pack) {
  const auto [work, grid] = gpu::plan_map(call, limits_of(call), pack);
  const MapParams params{
      work,
      {call.outputs[0].data(), call.inputs[0].data(), call.inputs[call.input_count - 1].data()},
      call.options.real,
      call.options.integer,
      call.options.number_side,
      call.op,
      call.outputs[0].dtype(),
      call.inputs[0].dtype()};
  launch(call, file, name, grid, params);
}

void map_in_dtype(const Call& call, const char* file) {
  const TensorView& out = call.outputs[0];
  map(call, file, kernel_name(file, out.dtype()), gpu::kPackBytes / out.itemsize());
}

// Two ops share each kernel of rows.cu.
struct RowKernel {
  const char* stem;
  RowVariant variant;
};
RowKernel row_kernel(OpTag<Op::Softmax>) { return {"softmax", RowVariant::Plain}; }
RowKernel row_kernel(OpTag<Op::LogSoftmax>) { return {"softmax", RowVariant::Logarithm}; }
RowKernel row_kernel(OpTag<Op::LayerNorm>) { return {"norm", RowVariant::Centred}; }
RowKernel row_kernel(OpTag<Op::RmsNorm>) { return {"norm", RowVariant::Plain}; }

// One value from the device. This waits for the stream.
template <class T>
T read_back(const Call& call, const T* value) {
  T copy = 0;
  check(driver().download(&copy, address(value), sizeof copy, stream_of(call)), "read the indices");
  check(driver().synchronize_stream(stream_of(call)), "finish its work");
  return copy;
}

void check_indices(const Call& call, const TakeParams& params) {
  check(driver().fill(address(params.first_bad), 0xff, sizeof *params.first_bad, stream_of(call)),
        "check the indices");
  launch(call, "take", "check_indices", gpu::grid_for(limits_of(call), params.count, 1, kThreads),
         params);
  const auto bad = static_cast<int64_t>(read_back(call, params.first_bad));
  if (bad < 0) return;
  const TensorView& indices = call.inputs[1];
  const int64_t at = params.indices.at(bad).of[2];
  fail_bad_index(params.narrow ? read_back(call, indices.data<int32_t>() + at)
                               : read_back(call, indices.data<int64_t>() + at),
                 call);
}

}  // namespace

void copy(const Call& call) {
  const TensorView& out = call.outputs[0];
  const DType from = call.inputs[0].dtype();
  if (from == out.dtype() && from != DType::Bool) {
    map(call, "copy", "move_" + std::to_string(out.itemsize()), gpu::kPackBytes / out.itemsize());
  } else if (from == DType::Float64) {
    map(call, "copy", "cast_f64", kCastPack<double>);
  } else if (from >= DType::Float16) {
    map(call, "copy", "cast_f32", kCastPack<float>);
  } else {
    map(call, "copy", "cast_i64", kCastPack<int64_t>);
  }
}

void zero(const Call& call) {
  const TensorView& out = call.outputs[0];
  check(driver().fill(address(out.data()), 0, out.numel() * out.itemsize(), stream_of(call)),
        "write zeros");
}

void unary(const Call& call) { map_in_dtype(call, "unary"); }

void binary(const Call& call) { map_in_dtype(call, "binary"); }

void reduce(const Call& call) {
  const gpu::Limits limits = limits_of(call);
  const auto first = gpu::plan_reduce(call, limits);
  const bool in_parts = first.work.parts > 1;
  void* partials =
      in_parts ? call.context.scratch<int64_t>(2 * first.work.outputs * first.work.parts) : nullptr;
  const auto run = [&](const gpu::Planned<gpu::Reduce>& planned, const std::string& stage) {
    const char* kind = planned.work.reduction.combine == Combine::Add ? "sum_" : "extreme_";
    launch(call, "reduce", kernel_name(kind + stage, call.inputs[0].dtype()), planned.grid,
           ReduceParams{planned.work, call.inputs[0].data(), call.outputs[0].data(), partials});
  };
  run(first, first.work.across ? "across" : "along");
  if (in_parts) run(gpu::plan_merge_of_parts(first.work, limits), "finish");
}

void rows(const Call& call) {
  const auto [work, grid] = gpu::plan_rows(call, limits_of(call));
  const RowKernel kernel =
      with_op<Family::Rows, float>(call.op, [](auto op) { return row_kernel(op); });
  const auto data = [](const TensorView* view) { return view != nullptr ? view->data() : nullptr; };
  launch(
      call, "rows", kernel_name(kernel.stem, call.inputs[0].dtype()), grid,
      RowParams{work, call.outputs[0].data(), call.inputs[0].data(), data(call.weight()),
                data(call.bias()), call.options.real, kernel.variant, call.has_float_parameters()});
}

void take(const Call& call) {
  const auto [work, grid] = gpu::plan_take(call, limits_of(call));
  const TensorView& x = call.inputs[0];
  const TensorView& indices = call.inputs[1];
  const bool checked = call.options.indices_checked;
  const TakeParams params{work,
                          call.outputs[0].data(),
                          x.data(),
                          indices.data(),
                          checked ? nullptr : call.context.scratch<unsigned long long>(1),
                          indices.dtype() == DType::Int32};
  if (!checked) check_indices(call, params);
  launch(call, "take", "gather_" + std::to_string(x.itemsize()), grid, params);
}

void top_k(const Call& call) {
  const auto [work, grid] = gpu::plan_top_k(call, limits_of(call));
  launch(call, "top_k", kernel_name("top_k", call.inputs[0].dtype()), grid,
         TopKParams{work, call.inputs[0].data(), call.outputs[0].data(),
                    call.outputs[1].data<int64_t>(),
                    call.context.scratch<int64_t>(2 * grid.blocks * work.room)});
}

void attention(const Call& call) {
  const AttentionPlan p = plan_attention(call);
  const int64_t tiles =
      p.batch * p.heads * ceil_div(p.queries, kQueries) * ceil_div(p.value_size, kValueColumns);
  launch(call, "attention", kernel_name("attention", call.outputs[0].dtype()),
         gpu::grid_for(limits_of(call), tiles, kAttentionThreads, kAttentionThreads),
         AttentionParams{p,
                         {call.outputs[0].data(), call.inputs[0].data(), call.inputs[1].data(),
                          call.inputs[2].data(), p.has_mask ? call.inputs[3].data() : nullptr}});
}

}  // namespace anydevice::cuda
