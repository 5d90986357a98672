// Matrix products: choosing between our kernels and cuBLAS, and launching ours.

#include "backend/cuda/ops.h"
#include "backend/cuda/product.h"

namespace anydevice::cuda {
namespace {

void multiply_by_dots(const MatmulCall& call, MatmulParams p) {
  const gpu::Limits limits = limits_of(call);
  const int64_t teams = p.batches * ceil_div(p.m, kFewRows) * p.n;
  // A block takes each result where warps would leave the GPU mostly idle, and have long to go.
  const bool few_and_long = teams < 8 * processors_of(call) && p.k >= 2 * kThreads * kDotPack;
  p.width = few_and_long ? kThreads : kWarp;
  launch(call, "matmul", kernel_name("dots", call.a, call.b),
         gpu::grid_for(limits, teams, p.width, kThreads), p);
}

void multiply_on_tensor_cores(const MatmulCall& call, MatmulParams p) {
  const int64_t tiles = p.batches * ceil_div(p.m, kTensorTile) * ceil_div(p.n, kTensorTile);
  // Two blocks fit on a processor. A part of under 256 steps is not worth its start and its end.
  const int64_t to_fill = lesser(2 * processors_of(call) / tiles, p.k / 256);
  split_steps(p, greater(to_fill, ceil_div(p.k, kLongestTensorSum)), kTensorDepth);
  const std::string name = std::string("tensor_") + (p.a_strides.column == 1 ? 'r' : 'c') +
                           (p.b_strides.row == 1 ? 'c' : 'r');
  in_parts(call, p, [&](const MatmulParams& sums) {
    launch(call, "matmul_sm80", kernel_name(name, call.a, call.b),
           blocks_for(call, tiles * p.parts, kTensorThreads), sums);
  });
}

}  // namespace

bool has_aligned_lines(const MatmulParams& p, int operand, const TensorView& view,
                       int64_t line_stride) {
  for (int index = 0; index < p.batch.depth; ++index) {
    if (!is_aligned(view, {p.batch.levels[index].stride[operand]}, gpu::kPackBytes)) return false;
  }
  return is_aligned(view, {line_stride}, gpu::kPackBytes);
}

void split_steps(MatmulParams& p, int64_t wanted, int64_t step) {
  p.part_length = round_up(ceil_div(p.k, greater<int64_t>(1, wanted)), step);
  p.parts = wanted > 1 ? ceil_div(p.k, p.part_length) : 1;
}

MatmulParams into_scratch(const Call& call, const MatmulParams& p, int itemsize) {
  MatmulParams sums = p;
  sums.out = call.context.scratch<int32_t>(p.parts * p.batches * p.m * p.n * (itemsize / 4));
  sums.out_strides = {p.n, 1};
  sums.out_packed = p.n * itemsize % gpu::kPackBytes == 0;
  int64_t stride = p.m * p.n;
  for (int index = 0; index < p.batch.depth; ++index) {
    sums.batch.levels[index].stride[0] = stride;
    stride *= p.batch.levels[index].size;
  }
  return sums;
}

void finish_sums(const Call& call, const TensorView& out, const MatmulParams& p,
                 const MatmulParams& sums) {
  MatmulParams rest = p;
  rest.a = sums.out;
  rest.a_strides = sums.out_strides;
  for (int index = 0; index < p.batch.depth; ++index) {
    rest.batch.levels[index].stride[1] = sums.batch.levels[index].stride[0];
  }
  launch(call, "matmul", kernel_name("epilogue", out.dtype()),
         gpu::grid_for(limits_of(call), out.numel(), 1, kThreads), rest);
}

void compute(const MatmulCall& call) {
  const MatmulLoops loops = loops_of(call);
  const TensorView& out = call.out;
  MatmulParams p{};
  p.batch = loops.batch;
  p.out = out.data();
  p.a = call.a.data();
  p.b = call.b.data();
  p.bias = data_of(call.bias);
  p.batches = loops.batch.count();
  p.m = loops.m;
  p.n = loops.n;
  p.k = loops.k;
  // The stride of a single row is arbitrary.
  p.out_strides = {p.m > 1 ? loops.out.row : 0, loops.out.column};
  p.a_strides = {p.m > 1 ? loops.a.row : 0, loops.a.column};
  p.b_strides = {loops.b.row, p.n > 1 ? loops.b.column : 0};
  p.activation = call.activation;
  p.parts = 1;
  const auto packed = [&](int operand, const TensorView& view, int64_t first, int64_t second) {
    return (first == 1 || second == 1) &&
           has_aligned_lines(p, operand, view, first == 1 ? second : first);
  };
  p.out_packed = p.out_strides.column == 1 && has_aligned_lines(p, 0, out, p.out_strides.row);
  p.a_packed = packed(1, call.a, p.a_strides.column, p.a_strides.row);
  p.b_packed = packed(2, call.b, p.b_strides.row, p.b_strides.column);

  const bool by_dots = gpu::suits_dot_products(loops);
  const bool on_tensor_cores =
      !by_dots && out.itemsize() == 2 && has_tensor_cores(call) && p.k >= kTensorDepth / 2;
  // A weight's product with a few rows waits on memory alone. And cuBLAS needs a second pass for
  // an activation, which costs more than its faster product saves if the sums are short.
  const bool ours_first = (by_dots && p.a_packed && p.b_packed) ||
                          (on_tensor_cores && p.a_packed && p.b_packed && p.k <= 1024 &&
                           p.activation != Activation::Identity);
  if (!ours_first && multiply_by_blas(call, p)) return;
  if (by_dots) return multiply_by_dots(call, p);
  if (on_tensor_cores) return multiply_on_tensor_cores(call, p);
  const int64_t tiles = p.batches * ceil_div(p.m, kTile) * ceil_div(p.n, kTile);
  // Parts are summed as float32.
  const int64_t to_fill = lesser(2 * processors_of(call) / tiles, p.k / 256);
  split_steps(p, out.dtype() == DType::Float64 ? 1 : to_fill, 256);
  in_parts(call, p, [&](const MatmulParams& sums) {
    launch(call, "matmul", kernel_name("tiled", call.a, call.b),
           blocks_for(call, tiles * p.parts, kThreads), sums);
  });
}

}  // namespace anydevice::cuda
