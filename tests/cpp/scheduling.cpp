// Plans launches for GPUs of several kinds, and checks each plan against what backend/gpu_common/work.h promises.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#include "backend/gpu_common/schedule.h"

namespace anydevice {

// NOLINTNEXTLINE(modernize-avoid-variadic-functions)
void fail(ErrorKind /*kind*/, const char* format, ...) {
  std::puts(format);
  std::abort();
}

void fail_no_kernel(Op /*op*/) { std::abort(); }

}  // namespace anydevice

namespace {

using namespace anydevice;

// A contiguous float32 matrix in a buffer that has no address.
class Matrix {
 public:
  Matrix(int64_t rows, int64_t columns) : shape_{rows, columns}, strides_{columns, 1} {}

  // Only Rust makes views, so this writes one's bytes as Rust would.
  TensorView view() const {
    const struct {
      Location location;
      const int64_t* shape;
      const int64_t* strides;
      int32_t ndim;
      Device device;
      DType dtype;
      uint8_t itemsize;
    } fields{{7, 0}, shape_, strides_, 2, Device(kVulkan), DType::Float32, 4};
    return __builtin_bit_cast(TensorView, fields);
  }

 private:
  int64_t shape_[2];
  int64_t strides_[2];
};

int plans = 0;

void expect(bool holds, const char* rule, const gpu::Limits& limits) {
  if (holds) return;
  std::printf("with subgroups of %d: not true that %s\n", limits.subgroup, rule);
  std::abort();
}

void check_grid(Grid grid, const gpu::Limits& limits) {
  ++plans;
  expect(grid.blocks >= 1 && grid.blocks <= limits.blocks, "the blocks are within the limit",
         limits);
  expect(grid.threads <= limits.row_threads, "a block is within the limit", limits);
  expect(grid.threads >= 1 && grid.threads % limits.subgroup == 0, "a block is whole subgroups",
         limits);
}

template <class Work>
void check_teams(const gpu::Planned<Work>& planned, const gpu::Limits& limits) {
  check_grid(planned.grid, limits);
  const int width = planned.work.width;
  expect(width >= 1 && (width & (width - 1)) == 0, "a team's width is a power of two", limits);
  expect(width <= limits.subgroup || width == planned.grid.threads,
         "a team is within one subgroup, or is the whole block", limits);
}

void check_reduction(const Call& call, const gpu::Limits& limits) {
  const auto planned = gpu::plan_reduce(call, limits);
  if (planned.work.across) {
    check_grid(planned.grid, limits);
    expect(planned.grid.threads % planned.work.width == 0, "a block is whole rows of threads",
           limits);
  } else {
    check_teams(planned, limits);
  }
  if (planned.work.parts > 1) check_teams(gpu::plan_merge_of_parts(planned.work, limits), limits);
}

void check_shape(int64_t rows, int64_t columns, const gpu::Limits& limits) {
  // Planning never reads the context.
  alignas(Context) static const char kNoContext[sizeof(Context)] = {};
  const Matrix whole(rows, columns);
  const Matrix column(rows, 1);
  const Matrix row(1, columns);
  const TensorView x = whole.view();
  const TensorView outputs[] = {x, row.view(), column.view(), column.view()};
  const Options along[] = {{0, 0, 1, -1, false, {}, false, false, false, false, false, {}, false},
                           {0, 0, 2, -1, false, {}, false, false, false, false, false, {}, false}};
  const auto call = [&](Op op, int axis, int output) {
    return Call{
        *reinterpret_cast<const Context*>(kNoContext), op, along[axis], &x, 1, &outputs[output]};
  };
  check_grid(gpu::plan_map(call(Op::Exp, 0, 0), limits, 4).grid, limits);
  for (const int axis : {0, 1}) {
    check_teams(gpu::plan_rows(call(Op::Softmax, axis, 0), limits), limits);
    check_teams(gpu::plan_scan(plan_rows(call(Op::CumulativeSum, axis, 0)), limits), limits);
    check_reduction(call(Op::Sum, axis, 1 + axis), limits);
  }
}

}  // namespace

int main() {
  for (const int subgroup : {1, 8, 32, 64, 128}) {
    // WebGPU's least limits, and those of a large NVIDIA card.
    for (const gpu::Limits limits : {gpu::Limits{subgroup, 128, 256, 1024, 65535},
                                     gpu::Limits{subgroup, 256, 1024, 1 << 22, INT32_MAX}}) {
      for (const int64_t rows : {1, 3, 64, 1000, 5'000'001}) {
        for (const int64_t columns : {1, 7, 8, 33, 130, 600, 4097, 3'000'001}) {
          check_shape(rows, columns, limits);
        }
      }
    }
  }
  std::printf("%d plans\n", plans);
}
