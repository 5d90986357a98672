// The families that have no file of their own. backend/gpu_common/schedule.h divides the work, and
// these functions add the addresses and name the kernel.

#include "backend/cuda/ops.h"

#include "backend/cuda/gpu.h"
#include "backend/cuda/launch.h"

namespace anydevice::cuda {
namespace {

Stream stream_of(const Call& call) { return static_cast<Stream>(call.context.stream()); }

IntegerFormat format_of(DType dtype) {
  const DTypeRow& row = row_of(dtype);
  return {static_cast<uint8_t>(row.itemsize), row.kind == DTypeKind::Signed,
          row.kind == DTypeKind::Bool};
}

void map(const Call& call, const char* file, const std::string& name, int pack,
         Comparison comparison = {}) {
  const auto [work, grid] = gpu::plan_map(call, limits_of(call), pack);
  MapParams params{work,
                   {call.outputs[0].data()},
                   call.options.real,
                   call.options.integer,
                   call.options.number_side,
                   call.op,
                   call.outputs[0].dtype(),
                   call.inputs[0].dtype(),
                   format_of(call.inputs[0].dtype()),
                   comparison};
  for (int input = 0; input < call.input_count; ++input)
    params.data[input + 1] = call.inputs[input].data();
  launch(call, file, name, grid, params);
}

void map_in_dtype(const Call& call, const char* file) {
  const TensorView& out = call.outputs[0];
  const int pack = is_float(out.dtype()) ? gpu::kPackBytes / out.itemsize() : gpu::kMixedPack;
  map(call, file, kernel_name(file, out.dtype()), pack);
}

void cast(const Call& call) {
  const DType from = call.inputs[0].dtype();
  if (from == DType::Float64) {
    map(call, "copy", "cast_f64", kCastPack<double>);
  } else if (is_float(from) || row_of(from).kind == DTypeKind::Float8) {
    map(call, "copy", "cast_f32", kCastPack<float>);
  } else {
    map(call, "copy", from == DType::UInt64 ? "cast_u64" : "cast_i64", kCastPack<int64_t>);
  }
}

// False unless the copy's input is contiguous along another level than its output, and both of
// those fill a good part of a tile.
bool transpose(const Call& call) {
  constexpr int64_t kShortest = kTransposeTile / 4;
  const TensorView& out = call.outputs[0];
  const Loop loop = plan_elementwise(out, call.inputs, 1);
  TransposeParams p{loop.level(0), {}, {}, out.data(), call.inputs[0].data()};
  if (p.along_out.stride[0] != 1 || p.along_out.size < kShortest ||
      magnitude(p.along_out.stride[1]) <= 1) {
    return false;
  }
  for (int index = 1; index < loop.depth; ++index) {
    const Loop::Level& level = loop.levels[index];
    const bool suits = p.along_in.size == 0 && level.stride[1] == 1 && level.size >= kShortest;
    (suits ? p.along_in : p.others.levels[p.others.depth++]) = level;
  }
  if (p.along_in.size == 0) return false;
  const int64_t tiles = p.others.count() * ceil_div(p.along_out.size, kTransposeTile) *
                        ceil_div(p.along_in.size, kTransposeTile);
  launch(call, "copy", "transpose_" + std::to_string(out.itemsize()),
         blocks_for(call, tiles, kThreads), p);
  return true;
}

// NOLINTNEXTLINE(misc-no-recursion): each level has at most a 64th of the elements
void scan_rows(const Call& call, const RowPlan& loops, void* out, const void* in, DType dtype) {
  const auto [work, grid] = gpu::plan_scan(loops, limits_of(call));
  ScanParams params{work, in, nullptr, nullptr, format_of(dtype)};
  if (work.parts > 1) {
    params.totals = call.context.scratch<int64_t>(work.count * work.parts);
    launch(call, "scan", kernel_name("scan", dtype), grid, params);
    scan_rows(call, plan_dense_rows(work.count, work.parts), params.totals, params.totals,
              summed_in(dtype));
  }
  params.out = out;
  launch(call, "scan", kernel_name("scan", dtype), grid, params);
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
  const RelaxedCapture relaxed;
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
  if (from != out.dtype() || (from == DType::Bool && !call.is_scalar(0))) return cast(call);
  if (transpose(call)) return;
  map(call, "copy", "move_" + std::to_string(out.itemsize()), gpu::kPackBytes / out.itemsize());
}

void arange(const Call& call) { cast(call); }

void zero(const Call& call) {
  const TensorView& out = call.outputs[0];
  check(driver().fill(address(out.data()), 0, out.numel() * out.itemsize(), stream_of(call)),
        "write zeros");
}

void unary(const Call& call) { map_in_dtype(call, "unary"); }

void binary(const Call& call) { map_in_dtype(call, "binary"); }

void compare(const Call& call) {
  map(call, "compare", kernel_name("compare", call.inputs[0].dtype()), gpu::kMixedPack,
      comparison_of(call.op));
}

void where(const Call& call) {
  map(call, "ternary", "where_" + std::to_string(call.outputs[0].itemsize()), gpu::kMixedPack);
}

void clip(const Call& call) {
  map(call, "ternary", kernel_name("clip", call.outputs[0].dtype()), gpu::kMixedPack);
}

void scan(const Call& call) {
  const TensorView& x = call.inputs[0];
  scan_rows(call, plan_rows(call), call.outputs[0].data(), x.data(), x.dtype());
}

void reduce(const Call& call) {
  const gpu::Limits limits = limits_of(call);
  const auto first = gpu::plan_reduce(call, limits);
  const bool in_parts = first.work.parts > 1;
  void* partials =
      in_parts ? call.context.scratch<int64_t>(2 * first.work.outputs * first.work.parts) : nullptr;
  const auto run = [&](const gpu::Planned<gpu::Reduce>& planned, const std::string& stage) {
    const char* kind = planned.work.reduction.combine == Combine::Add ? "sum_" : "extreme_";
    launch(call, "reduce", kernel_name(kind + stage, call.inputs[0].dtype()), planned.grid,
           ReduceParams{planned.work, call.inputs[0].data(), call.outputs[0].data(), partials,
                        format_of(call.inputs[0].dtype())});
  };
  run(first, first.work.across ? "across" : "along");
  if (in_parts) run(gpu::plan_merge_of_parts(first.work, limits), "finish");
}

void rows(const Call& call) {
  const auto [work, grid] = gpu::plan_rows(call, limits_of(call));
  const RowKernel kernel =
      with_op<Family::Rows, float>(call.op, [](auto op) { return row_kernel(op); });
  launch(call, "rows", kernel_name(kernel.stem, call.inputs[0].dtype()), grid,
         RowParams{work, call.outputs[0].data(), call.inputs[0].data(), data_of(call.weight()),
                   data_of(call.bias()), call.options.real, kernel.variant,
                   call.has_float_parameters()});
}

void take(const Call& call) {
  const auto [work, grid] = gpu::plan_take(call, limits_of(call));
  const TensorView& x = call.indexed();
  const TensorView& indices = call.inputs[1];
  const bool checked = call.options.indices_checked;
  const TakeParams params{work,
                          call.slices().data(),
                          x.data(),
                          indices.data(),
                          checked ? nullptr : call.context.scratch<unsigned long long>(1),
                          indices.dtype() == DType::Int32,
                          call.op == Op::Put};
  if (!checked) check_indices(call, params);
  launch(call, "take", "gather_" + std::to_string(x.itemsize()), grid, params);
}

void put(const Call& call) { take(call); }

void rope(const Call& call) {
  const RopePlan p = plan_rope(call);
  const int64_t items = p.positions.count() * ceil_div(p.heads.size, kRopeHeads) * p.pairs.size;
  launch(call, "rope", kernel_name("rope", call.outputs[0].dtype()),
         gpu::grid_for(limits_of(call), items, 1, kThreads),
         RopeParams{p, call.outputs[0].data(), call.inputs[0].data(),
                    call.inputs[1].data<int64_t>(), call.inputs[2].data<float>()});
}

}  // namespace anydevice::cuda
