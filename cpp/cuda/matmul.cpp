// Matrix products: by cuBLAS where it is there and can take the layout, and else by our kernels.

#include <climits>
#include <optional>

#include "cuda/blas.h"
#include "cuda/launch.h"
#include "cuda/ops.h"

namespace anydevice::cuda {
namespace {

// How cuBLAS, whose matrices are column-major, sees the transpose of one of ours.
struct Operand {
  int operation;
  int leading;
};

std::optional<Operand> describe(Strides strides, int64_t rows, int64_t columns) {
  const auto leading = [](int64_t unit, int64_t length, int64_t outer, int64_t count) {
    const int64_t stride = count == 1 ? length : outer;
    return (unit == 1 || length == 1) && stride >= length && stride <= INT_MAX
               ? static_cast<int>(stride)
               : 0;
  };
  if (const int rows_apart = leading(strides.column, columns, strides.row, rows)) {
    return Operand{kAsItIs, rows_apart};
  }
  if (const int columns_apart = leading(strides.row, rows, strides.column, columns)) {
    return Operand{kTransposed, columns_apart};
  }
  return std::nullopt;
}

int blas_type(DType dtype) {
  if (dtype == DType::Float16) return kReal16;
  if (dtype == DType::BFloat16) return kRealBrain16;
  return dtype == DType::Float32 ? kReal32 : kReal64;
}

// cuBLAS may add a product's terms one after another, with an error that grows with their number.
// So a longer inner dimension than any layer has is given to it in pieces.
constexpr int64_t kLongestWhole = 65536;
constexpr int64_t kPiece = 4096;

// Writes p.a times p.b to p.out, whose rows are contiguous. False if cuBLAS has no kernel for it.
bool call_blas(const Call& call, Blas& library, const MatmulParams& p, Operand a, Operand b,
               DType out_dtype, int out_itemsize) {
  const TensorView& input = call.inputs[0];
  const bool wide = input.dtype() == DType::Float64;
  const double doubles[] = {0, 1};
  const float floats[] = {0, 1};
  const auto number = [&](int value) -> const void* {
    if (wide) return &doubles[value];
    return &floats[value];
  };
  const Loop::Level inner = p.batch.level(0);
  const std::lock_guard lock(library.lock);
  Status status =
      library.calls->set_stream(library.handle, static_cast<Stream>(call.context.stream()));
  const int64_t piece = p.k > kLongestWhole ? kPiece : p.k;
  const int64_t pieces = ceil_div(p.k, piece);
  for (int64_t turn = 0; status == 0 && turn < p.batch.count(1) * pieces; ++turn) {
    const int64_t step = turn % pieces * piece;
    Loop::Offsets at = p.batch.at(turn / pieces, 1);
    at.of[1] += step * p.a_strides.column;
    at.of[2] += step * p.b_strides.row;
    status = library.calls->multiply(
        library.handle, b.operation, a.operation, static_cast<int>(p.n), static_cast<int>(p.m),
        static_cast<int>(lesser(piece, p.k - step)), number(1),
        static_cast<const char*>(p.b) + at.of[2] * input.itemsize(), blas_type(input.dtype()),
        b.leading, inner.stride[2], static_cast<const char*>(p.a) + at.of[1] * input.itemsize(),
        blas_type(input.dtype()), a.leading, inner.stride[1], number(step > 0 ? 1 : 0),
        static_cast<char*>(p.out) + at.of[0] * out_itemsize, blas_type(out_dtype),
        static_cast<int>(p.m == 1 ? p.n : p.out_strides.row), inner.stride[0],
        static_cast<int>(inner.size), wide ? kCompute64 : kCompute32, kDefaultAlgorithm);
  }
  if (status == kBlasNotSupported || status == kBlasNoArchitecture) return false;
  if (status == 0) return true;
  fail(status == kBlasOutOfMemory ? ErrorKind::OutOfMemory : ErrorKind::Kernel,
       "cuBLAS failed with status %d", status);
}

bool multiply_by_blas(const Call& call, const MatmulParams& p) {
  const Loop::Level inner = p.batch.level(0);
  // cuBLAS has no product of two dtypes.
  if (call.inputs[0].dtype() != call.inputs[1].dtype()) return false;
  if (p.k == 0 || greater(greater(p.m, p.n), greater(p.k, inner.size)) > INT_MAX) return false;
  const std::optional<Operand> a = describe(p.a_strides, p.m, p.k);
  const std::optional<Operand> b = describe(p.b_strides, p.k, p.n);
  if (!a || !b || inner.stride[1] < 0 || inner.stride[2] < 0) return false;
  Blas& library = blas(call.context.device().index());
  if (library.handle == nullptr) return false;

  const TensorView& out = call.outputs[0];
  const std::optional<Operand> c = describe(p.out_strides, p.m, p.n);
  const bool plain = p.bias == nullptr && p.activation == Activation::Identity;
  const bool one_step = plain && p.k <= kLongestWhole;
  const bool in_halves = out.itemsize() == 2;
  // Halves are rounded once, after every piece, the bias and the activation.
  const bool direct =
      c && c->operation == kAsItIs && inner.stride[0] >= 0 && (one_step || !in_halves);
  MatmulParams sums = p;
  const int sum_size = in_halves && !direct ? 4 : out.itemsize();
  if (!direct) {
    sums.out = call.context.scratch<int32_t>(out.numel() * (sum_size / 4));
    sums.out_strides = {p.n, 1};
    int64_t stride = p.m * p.n;
    for (int index = 0; index < p.batch.depth; ++index) {
      sums.batch.levels[index].stride[0] = stride;
      stride *= p.batch.levels[index].size;
    }
  }
  if (!call_blas(call, library, sums, *a, *b, sum_size == 4 ? DType::Float32 : out.dtype(),
                 sum_size)) {
    return false;
  }
  if (direct && plain) return true;

  MatmulParams rest = p;
  rest.a = sums.out;
  rest.a_strides = sums.out_strides;
  for (int index = 0; index < p.batch.depth; ++index) {
    rest.batch.levels[index].stride[1] = sums.batch.levels[index].stride[0];
  }
  launch(call, "matmul", kernel_name("epilogue", out.dtype()),
         gpu::grid_for(limits_of(call), out.numel(), 1, kThreads), rest);
  return true;
}

}  // namespace

void matmul(const Call& call) {
  const MatmulPlan plan = plan_matmul(call);
  const TensorView& out = call.outputs[0];
  const MatmulParams p{plan.batch,
                       out.data(),
                       call.inputs[0].data(),
                       call.inputs[1].data(),
                       call.input_count > 2 ? call.inputs[2].data() : nullptr,
                       plan.batch.count(),
                       plan.m,
                       plan.n,
                       plan.k,
                       plan.out,
                       plan.a,
                       plan.b,
                       call.options.activation};
  if (multiply_by_blas(call, p)) return;
  const gpu::Limits limits = limits_of(call);
  if (gpu::suits_dot_products(plan)) {
    launch(call, "matmul", kernel_name("dots", call),
           gpu::grid_for(limits, out.numel(), kWarp, kThreads), p);
  } else {
    const int64_t tiles = p.batches * ceil_div(p.m, kTile) * ceil_div(p.n, kTile);
    launch(call, "matmul", kernel_name("tiled", call),
           gpu::grid_for(limits, tiles, kThreads, kThreads), p);
  }
}

}  // namespace anydevice::cuda
