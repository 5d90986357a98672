// Schedules launches for GPUs of several kinds, and checks each against what
// backend/gpu_common/work.h promises.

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

int schedules = 0;

void expect(bool holds, const char* rule, const gpu::Limits& limits) {
  if (holds) return;
  std::printf("with subgroups of %d: not true that %s\n", limits.subgroup, rule);
  std::abort();
}

void check_grid(Grid grid, const gpu::Limits& limits) {
  ++schedules;
  expect(grid.blocks >= 1 && grid.blocks <= limits.blocks, "the blocks are within the limit",
         limits);
  expect(grid.threads <= limits.row_threads, "a block is within the limit", limits);
  expect(grid.threads >= 1 && grid.threads % limits.subgroup == 0, "a block is whole subgroups",
         limits);
}

template <class Work>
void check_teams(const gpu::Schedule<Work>& schedule, const gpu::Limits& limits) {
  check_grid(schedule.grid, limits);
  const int width = schedule.work.width;
  expect(width >= 1 && (width & (width - 1)) == 0, "a team's width is a power of two", limits);
  expect(width <= limits.subgroup || width == schedule.grid.threads,
         "a team is within one subgroup, or is the whole block", limits);
}

void check_reduction(const ReduceCall& call, const gpu::Limits& limits) {
  const auto schedule = gpu::schedule_reduce(call, limits);
  if (schedule.work.across) {
    check_grid(schedule.grid, limits);
    expect(schedule.grid.threads % schedule.work.width == 0, "a block is whole rows of threads",
           limits);
  } else {
    check_teams(schedule, limits);
  }
  if (schedule.work.parts > 1)
    check_teams(gpu::schedule_merge_of_parts(schedule.work, limits), limits);
}

void check_shape(int64_t rows, int64_t columns, const gpu::Limits& limits) {
  // Scheduling never reads the context.
  alignas(Context) static const char kNoContext[sizeof(Context)] = {};
  const Matrix whole(rows, columns);
  const Matrix column(rows, 1);
  const Matrix row(1, columns);
  const TensorView x = whole.view();
  const TensorView reduced[] = {row.view(), column.view()};
  const auto call = [](Op op) { return Call{*reinterpret_cast<const Context*>(kNoContext), op}; };
  const UnaryCall unary{call(Op::Exp), x, x};
  check_grid(gpu::schedule_map(elementwise(unary, x), limits, 4).grid, limits);
  for (const int axis : {0, 1}) {
    const RowsCall softmax{call(Op::Softmax), x, nullptr, nullptr, x, axis, 0};
    const ScanCall scan{call(Op::CumulativeSum), x, x, axis};
    check_teams(gpu::schedule_rows(softmax, limits), limits);
    check_teams(gpu::schedule_scan(loops_of(scan), limits), limits);
    check_reduction({call(Op::Sum), x, reduced[axis], 1U << axis}, limits);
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
  std::printf("%d schedules\n", schedules);
}
