// The families that have no file of their own. backend/gpu_common/schedule.h divides the work, and
// these functions add the addresses and name the kernel.

#include "backend/cuda/ops.h"

#include "backend/cuda/gpu.h"
#include "backend/cuda/launch.h"
#include "ops/delta_rule.h"
#include "ops/random.h"
#include "ops/rope.h"

namespace anydevice::cuda {
namespace {

Stream stream_of(const Call& call) { return static_cast<Stream>(call.context.stream()); }

IntegerFormat format_of(DType dtype) {
  const DTypeRow& row = row_of(dtype);
  return {static_cast<uint8_t>(row.itemsize), row.kind == DTypeKind::Signed,
          row.kind == DTypeKind::Bool};
}

// `from` is the dtype in which the kernel reads its inputs.
void map(const Elementwise& call, DType from, const char* file, const std::string& name, int pack,
         Comparison comparison = {}) {
  const auto [work, grid] = gpu::schedule_map(call, limits_of(call), pack);
  MapParams params{work, {call.out.data()}, call.op,   call.out.dtype(),
                   from, format_of(from),   comparison};
  for (int input = 0; input < call.input_count; ++input)
    params.data[input + 1] = call.inputs[input]->data();
  launch(call, file, name, grid, params);
}

void map_in_dtype(const Elementwise& call, const char* family) {
  const TensorView& out = call.out;
  const int pack = is_float(out.dtype()) ? gpu::kPackBytes / out.itemsize() : gpu::kMixedPack;
  const std::string stem = std::string(is_rare(call.op) ? "rare_" : "") + family;
  map(call, out.dtype(), is_rare(call.op) ? "rare" : family, kernel_name(stem, out.dtype()), pack);
}

void compare(const Elementwise& call) {
  const DType dtype = call.inputs[0]->dtype();
  map(call, dtype, "compare", kernel_name("compare", dtype), gpu::kMixedPack,
      comparison_of(call.op));
}

void cast(const Elementwise& call) {
  const DType from = call.inputs[0]->dtype();
  if (from == DType::Float64) {
    map(call, from, "copy", "cast_f64", kCastPack<double>);
  } else if (is_float(from) || row_of(from).kind == DTypeKind::Float8) {
    map(call, from, "copy", "cast_f32", kCastPack<float>);
  } else {
    map(call, from, "copy", from == DType::UInt64 ? "cast_u64" : "cast_i64", kCastPack<int64_t>);
  }
}

// False unless the copy's input is contiguous along another level than its output, and both of
// those fill a good part of a tile.
bool transpose(const CopyCall& call) {
  constexpr int64_t kShortest = kTransposeTile / 4;
  const TensorView& out = call.out;
  const Loop loop = loop_of(elementwise(call, call.x));
  TransposeParams p{loop.level(0), {}, {}, out.data(), call.x.data()};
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
void scan_rows(const Call& call, const RowLoops& loops, void* out, const void* in, DType dtype) {
  const auto [work, grid] = gpu::schedule_scan(loops, limits_of(call));
  ScanParams params{
      work, in, nullptr, nullptr, format_of(dtype), combine_of_scan(call.op) == Combine::Multiply};
  if (work.parts > 1) {
    params.totals = call.context.scratch<int64_t>(work.count * work.parts);
    launch(call, "scan", kernel_name("scan", dtype), grid, params);
    scan_rows(call, dense_row_loops(work.count, work.parts), params.totals, params.totals,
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

void move_slices(const Indexing& call) {
  const auto [work, grid] = gpu::schedule_take(call, limits_of(call));
  const TakeParams params{work,
                          call.slices.data(),
                          call.indexed.data(),
                          call.indices.data(),
                          call.indices.dtype() == DType::Int32,
                          call.op == Op::Put};
  launch(call, "take", "gather_" + std::to_string(call.indexed.itemsize()), grid, params);
}

}  // namespace

void compute(const CopyCall& call) {
  const DType from = call.x.dtype();
  const int itemsize = call.out.itemsize();
  if (from != call.out.dtype() || (from == DType::Bool && !Scalar::is(call.x)))
    return cast(elementwise(call, call.x));
  if (transpose(call)) return;
  map(elementwise(call, call.x), from, "copy", "move_" + std::to_string(itemsize),
      gpu::kPackBytes / itemsize);
}

void compute(const ArangeCall& call) { cast(elementwise(call, call.start, call.step)); }

void compute(const ZeroCall& call) {
  const TensorView& out = call.out;
  check(driver().fill(address(out.data()), 0, out.numel() * out.itemsize(), stream_of(call)),
        "write zeros");
}

void compute(const UnaryCall& call) { map_in_dtype(elementwise(call, call.x), "unary"); }

void compute(const BinaryCall& call) { map_in_dtype(elementwise(call, call.a, call.b), "binary"); }

void compute(const CompareCall& call) { compare(elementwise(call, call.a, call.b)); }

void compute(const ClassifyCall& call) { compare(elementwise(call, call.x, call.infinity)); }

void compute(const WhereCall& call) {
  map(elementwise(call, call.condition, call.a, call.b), DType::Bool, "ternary",
      "where_" + std::to_string(call.out.itemsize()), gpu::kMixedPack);
}

void compute(const ClipCall& call) {
  const DType dtype = call.out.dtype();
  map(elementwise(call, call.x, call.min, call.max), dtype, "ternary", kernel_name("clip", dtype),
      gpu::kMixedPack);
}

void compute(const ScanCall& call) {
  const TensorView& x = call.x;
  scan_rows(call, loops_of(call), call.out.data(), x.data(), x.dtype());
}

void compute(const ReduceCall& call) {
  const gpu::Limits limits = limits_of(call);
  const auto first = gpu::schedule_reduce(call, limits);
  const bool in_parts = first.work.parts > 1;
  void* partials =
      in_parts ? call.context.scratch<int64_t>(2 * first.work.outputs * first.work.parts) : nullptr;
  const auto run = [&](const gpu::Schedule<gpu::Reduce>& schedule, const std::string& stage) {
    const Combine combine = schedule.work.reduction.combine;
    const char* kind =
        combine == Combine::Larger || combine == Combine::Smaller ? "extreme_" : "sum_";
    if (combine == Combine::Multiply && is_float(call.x.dtype())) kind = "product_";
    launch(call, "reduce", kernel_name(kind + stage, call.x.dtype()), schedule.grid,
           ReduceParams{schedule.work, call.x.data(), call.out.data(), partials,
                        format_of(call.x.dtype())});
  };
  run(first, first.work.across ? "across" : "along");
  if (in_parts) run(gpu::schedule_merge_of_parts(first.work, limits), "finish");
}

void compute(const RowsCall& call) {
  const auto [work, grid] = gpu::schedule_rows(call, limits_of(call));
  const RowKernel kernel =
      with_op<Family::Rows, float>(call.op, [](auto op) { return row_kernel(op); });
  launch(call, "rows", kernel_name(kernel.stem, call.x.dtype()), grid,
         RowParams{work, call.out.data(), call.x.data(), data_of(call.weight), data_of(call.bias),
                   call.eps, kernel.variant, parameter_dtype(call) != call.x.dtype()});
}

void compute(const TakeCall& call) { move_slices(indexing(call)); }

void compute(const PutCall& call) { move_slices(indexing(call)); }

void compute(const DeltaRuleCall& call) {
  const DeltaRuleParams p = params_of(call);
  launch(call, "delta_rule", "delta_rule",
         gpu::grid_for(limits_of(call), p.heads * p.value_size, 1, kThreads), p);
}

void compute(const RandomCall& call) {
  const RandomParams p{call.out.data<int32_t>(), call.draw.data<int64_t>(), call.out.numel(),
                       call.seed, static_cast<int>(call.bits)};
  launch(call, "random", "random_bits", gpu::grid_for(limits_of(call), p.blocks(), 1, kThreads), p);
}

void compute(const RopeCall& call) {
  const RopeLoops p = loops_of(call);
  const int64_t items =
      p.positions.count() * ceil_div(p.heads.size, RopeParams::kHeads) * p.pairs.size;
  launch(call, "rope", kernel_name("rope", call.out.dtype()),
         gpu::grid_for(limits_of(call), items, 1, kThreads),
         RopeParams{p, call.out.data(), call.x.data(), call.positions.data<int64_t>(),
                    call.frequencies.data<float>()});
}

}  // namespace anydevice::cuda
