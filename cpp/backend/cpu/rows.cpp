// Softmax and normalisation along one axis.

#include "backend/cpu/elementary.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/short_rows.h"
#include "backend/cpu/span.h"
#include "backend/cpu/split.h"
#include "backend/cpu/tile.h"
#include "ops/loops.h"
#include "ops/norm.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// Softmax keeps the exponentials of a row up to this long. Those of a longer one would take much
// memory and leave the cache anyway, so they are computed twice.
constexpr int64_t kLongestKeptRow = int64_t{1} << 18;

// One contiguous row. `out` may be `in`.
template <class T>
struct Row {
  T* out;
  const T* in;
  int64_t count;
  bool streaming;
  // Room for `count` values, rounded up to whole vectors. Only for softmax of a short row.
  Compute<T>* spare;
  const void* weight;
  const void* bias;
  // Whether those two are float32 beside half data, rather than T.
  bool float_parameters;
  double eps;

  // Asks for the memory after the row, which is usually the next row, while the row is computed.
  ANYDEVICE_INLINE void prefetch(int64_t i) const { __builtin_prefetch(in + count + i, 0, 2); }
};

// A NaN may be missed here; it reaches the result through the sum.
template <class T>
Compute<T> largest(const T* in, int64_t count) {
  using C = Compute<T>;
  const auto larger = [](auto a, auto b) { return max_or_second(a, b); };
  const auto step = [=](Vec<C> so_far, int64_t i, auto width) {
    return larger(so_far, pad(load(in + i, width), width, -kInfinity<C>));
  };
  return fold(accumulate(0, count, splat<Vec<C>>(-kInfinity<C>), step, larger), larger);
}

template <class T>
void softmax(Row<T> row) {
  using C = Compute<T>;
  const C shift = largest(row.in, row.count);
  const double total = sum_of<C>(row.count, [=](Vec<C> sum, int64_t i, auto width) {
    row.prefetch(i);
    const Vec<C> e = exp_nonpositive(load(row.in + i, width) - shift);
    store(row.spare + i, e);
    return sum + pad(e, width, 0);
  });
  const auto scale = static_cast<C>(1 / total);
  generate(row.out, row.count, row.streaming, [spare = row.spare, scale](int64_t i, auto width) {
    return load(spare + i, width) * scale;
  });
}

template <class T>
double sum_of_exponentials(Row<T> row, Compute<T> shift) {
  return sum_of<Compute<T>>(row.count, [=](Vec<Compute<T>> sum, int64_t i, auto width) {
    row.prefetch(i);
    return sum + pad(exp_nonpositive(load(row.in + i, width) - shift), width, 0);
  });
}

template <class T>
void softmax_of_long_row(Row<T> row) {
  const Compute<T> shift = largest(row.in, row.count);
  const auto scale = static_cast<Compute<T>>(1 / sum_of_exponentials(row, shift));
  generate(row.out, row.count, row.streaming, [in = row.in, shift, scale](int64_t i, auto width) {
    return exp_nonpositive(load(in + i, width) - shift) * scale;
  });
}

template <class T>
void log_softmax(Row<T> row) {
  const Compute<T> shift = largest(row.in, row.count);
  const auto log_total = static_cast<Compute<T>>(__builtin_log(sum_of_exponentials(row, shift)));
  generate(row.out, row.count, row.streaming,
           [in = row.in, shift, log_total](int64_t i, auto width) {
             return load(in + i, width) - shift - log_total;
           });
}

// These take the row's values from value(i, width).

template <class T, class Value>
ANYDEVICE_INLINE Compute<T> mean_of(const Row<T>& row, Value value) {
  const auto add = [=](Vec<Compute<T>> sum, int64_t i, auto width) {
    return sum + pad(value(i, width), width, 0);
  };
  return static_cast<Compute<T>>(sum_of<Compute<T>>(row.count, add) /
                                 static_cast<double>(row.count));
}

template <class T, class Value>
ANYDEVICE_INLINE double mean_square_of(const Row<T>& row, Value value) {
  const auto add = [=](Vec<Compute<T>> sum, int64_t i, auto width) {
    const Vec<Compute<T>> x = pad(value(i, width), width, 0);
    return mul_add(x, x, sum);
  };
  return sum_of<Compute<T>>(row.count, add) / static_cast<double>(row.count);
}

template <class Parameter, class T, class Value>
ANYDEVICE_INLINE void write_scaled(Row<T> row, Compute<T> scale, Value value) {
  const auto* weight = static_cast<const Parameter*>(row.weight);
  const auto* bias = static_cast<const Parameter*>(row.bias);
  generate(row.out, row.count, row.streaming, [=](int64_t i, auto width) {
    row.prefetch(i);
    Vec<Compute<T>> x = value(i, width) * scale;
    if (weight != nullptr) x *= load(weight + i, width);
    if (bias != nullptr) x += load(bias + i, width);
    return x;
  });
}

template <class T, class Value>
ANYDEVICE_INLINE void write_normalised(Row<T> row, double mean_square, Value value) {
  const auto scale = static_cast<Compute<T>>(1 / __builtin_sqrt(mean_square + row.eps));
  // The parameters' dtype is chosen outside the loop, which a branch on it would slow.
  if (kIsHalf<T> && row.float_parameters) {
    write_scaled<Compute<T>>(row, scale, value);
  } else {
    write_scaled<T>(row, scale, value);
  }
}

// Takes each value times `shrink`, and subtracts the mean in two steps if `centres`. The second
// removes the first's rounding error, which would show in a row whose spread is small beside its
// mean. It writes nothing and gives false if the squares overflow.
template <class T>
__attribute__((noinline)) bool try_careful_norm(Row<T> row, bool centres, Compute<T> shrink) {
  const auto shrunk = [in = row.in, shrink](int64_t i, auto width) {
    return load(in + i, width) * shrink;
  };
  Compute<T> estimate = centres ? mean_of(row, shrunk) : 0;
  // Huge values overflow a sum, though their differences need not.
  if (!__builtin_isfinite(estimate)) estimate = load_one(row.in) * shrink;
  const auto shifted = [=](int64_t i, auto width) { return shrunk(i, width) - estimate; };
  const auto centred = [shifted, error = centres ? mean_of(row, shifted) : 0](
                           int64_t i, auto width) { return shifted(i, width) - error; };
  const double mean_square = mean_square_of(row, centred);
  if (shrink == 1 && !__builtin_isfinite(mean_square)) return false;
  row.eps = row.eps * shrink * shrink;
  write_normalised(row, mean_square, centred);
  return true;
}

template <class T>
void rms_norm(Row<T> row) {
  const auto plain = [in = row.in](int64_t i, auto width) { return load(in + i, width); };
  const double mean_square = mean_square_of(row, plain);
  if (__builtin_isfinite(mean_square)) {
    write_normalised(row, mean_square, plain);
  } else {
    try_careful_norm(row, false, kNormShrink<Compute<T>>);
  }
}

// The variance takes a pass of its own, because the mean of the squares loses it when the mean is
// large.
template <class T>
void layer_norm(Row<T> row) {
  const Compute<T> mean =
      mean_of(row, [in = row.in](int64_t i, auto width) { return load(in + i, width); });
  const auto centred = [in = row.in, mean](int64_t i, auto width) {
    return load(in + i, width) - mean;
  };
  const double variance = mean_square_of(row, centred);
  if (__builtin_isfinite(variance) && static_cast<double>(mean) * mean <= 4 * variance) {
    write_normalised(row, variance, centred);
  } else if (!try_careful_norm(row, true, 1)) {
    try_careful_norm(row, true, kNormShrink<Compute<T>>);
  }
}

template <class T>
using RowKernel = void (*)(Row<T>);

// Each op's kernel for rows of this length.

template <class T>
RowKernel<T> row_kernel(OpTag<Op::Softmax>, int64_t length) {
  return length <= kLongestKeptRow ? softmax<T> : softmax_of_long_row<T>;
}

template <class T>
RowKernel<T> row_kernel(OpTag<Op::LogSoftmax>, int64_t /*length*/) {
  return log_softmax<T>;
}

template <class T>
RowKernel<T> row_kernel(OpTag<Op::LayerNorm>, int64_t /*length*/) {
  return layer_norm<T>;
}

template <class T>
RowKernel<T> row_kernel(OpTag<Op::RmsNorm>, int64_t /*length*/) {
  return rms_norm<T>;
}

template <class T>
void run_rows(const RowsCall& call, const RowLoops& loops, RowKernel<T> kernel) {
  using C = Compute<T>;
  const Loop::Level line = loops.rows.level(0);
  const int64_t count = loops.row.size;
  const bool gather = loops.row.stride[1] != 1;
  const bool scatter = loops.row.stride[0] != 1;
  const bool streaming = !scatter && call.out.numel() * call.out.itemsize() >= kStreamingBytes;

  // Strided rows are moved a cache line's worth at a time.
  const int64_t batch = gather || scatter ? lesser<int64_t>(line.size, kCacheLine / sizeof(T)) : 1;
  const int64_t batches_per_line = ceil_div(line.size, batch);
  const int64_t batches = loops.rows.count(1) * batches_per_line;
  const int64_t grain = ceil_div(kGrain / 4, batch * count);
  // An odd number of cache lines apart, so that the rows of a batch fall in different cache sets.
  const int64_t pitch = (ceil_div(count * sizeof(T), kCacheLine) | 1) * kCacheLine / sizeof(T);
  const int64_t dense_size = gather || scatter ? batch * pitch : 0;
  const int64_t spare_size = kernel == softmax<T> ? pitch * (kIsHalf<T> ? 2 : 1) : 0;

  const void* weight = data_of(call.weight);
  const void* bias = data_of(call.bias);
  const bool has_float_parameters = parameter_dtype(call) != call.x.dtype();

  const auto run_batches = [&](int64_t begin, int64_t end, T* scratch) {
    C* spare = reinterpret_cast<C*>(scratch + dense_size);
    for (int64_t next = begin; next < end; ++next) {
      const Loop::Offsets start = loops.rows.at(next / batches_per_line, 1);
      const int64_t first = next % batches_per_line * batch;
      const int64_t rows = lesser(batch, line.size - first);
      T* out = call.out.data<T>() + start.of[0] + first * line.stride[0];
      T* in = call.x.data<T>() + start.of[1] + first * line.stride[1];
      if (gather) {
        copy_tile({scratch, pitch, 1}, {in, line.stride[1], loops.row.stride[1]}, rows, count,
                  sizeof(T));
      }
      for (int64_t row = 0; row < rows; ++row) {
        kernel({scatter ? scratch + row * pitch : out + row * line.stride[0],
                gather ? scratch + row * pitch : in + row * line.stride[1], count, streaming, spare,
                weight, bias, has_float_parameters, call.eps});
      }
      if (scatter) {
        copy_tile({out, line.stride[0], loops.row.stride[0]}, {scratch, pitch, 1}, rows, count,
                  sizeof(T));
      }
    }
    if (streaming) finish_streaming();
  };
  parallel_with_scratch<T>(call.context, batches, grain, dense_size + spare_size, run_batches);
}

}  // namespace

void compute(const RowsCall& call) {
  const RowLoops loops = loops_of(call);
  if (run_short_rows(call, loops)) return;
  with_float(call.x.dtype(), [&](auto tag) {
    using T = typename decltype(tag)::type;
    const int64_t length = loops.row.size;
    run_rows<T>(call, loops, with_op<Family::Rows, T>(call.op, [=](auto op) {
                  return row_kernel<T>(op, length);
                }));
  });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
