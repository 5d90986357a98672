// Sums, products, means, extremes and their positions.

#include "backend/cpu/accumulators.h"
#include "backend/cpu/host/reduce_tasks.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/span.h"
#include "backend/cpu/tile.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// Rows that are summed in vectors before the sum moves to a Total. An int8 lane can number them.
constexpr int64_t kRowBlock = 128;

// Calls body(offset, count, index) on evenly strided pieces of steps [begin, end) of the reduction.
template <class Body>
ANYDEVICE_INLINE void for_each_piece(const ReduceTasks& tasks, int64_t begin, int64_t end,
                                     int64_t longest, Body body) {
  const int64_t size = tasks.run.size;
  const int64_t stride = tasks.run.stride[1];
  while (begin < end) {
    const int64_t line = begin < size ? 0 : begin / size;
    const int64_t within = begin - line * size;
    const int64_t count = lesser(longest, lesser(end - begin, size - within));
    body((line == 0 ? 0 : tasks.offset_of(line)) + within * stride, count, begin);
    begin += count;
  }
}

// The functions of a ReduceKernel, where R is its accumulator.
template <class R, class T>
struct Reducer {
  using C = typename R::C;
  using State = typename R::State;
  static_assert(sizeof(State) <= kMaxStateBytes && alignof(State) <= alignof(int64_t));

  static void reduce_short(const ReduceTasks& tasks, int64_t begin, int64_t end) {
    const Loop::Level lines = tasks.loops.kept.level(1);
    const int64_t length = tasks.length;
    const int64_t stride = tasks.run.stride[1];
    const auto divisor = static_cast<C>(tasks.mean ? length : 1);
    while (begin < end) {
      const Loop::Offsets at = tasks.loops.kept.at(begin, 1);
      const int64_t count = lesser(end - begin, lines.size - begin % lines.size);
      for (int64_t line = 0; line < count; ++line) {
        const T* in = tasks.call.x.data<T>() + at.of[1] + line * lines.stride[1];
        T* out = tasks.call.out.data<T>() + at.of[0] + line * lines.stride[0];
        for_each_vector<C>(tasks.kept.size, [&](int64_t i, auto width) {
          auto result = splat<Vec<C>>(R::identity());
          for (int64_t row = 0; row < length; ++row) {
            result = typename R::Merge{}(result, load(in + row * stride + i, width));
          }
          store(out + i, R::kSum ? result / divisor : result, width);
        });
      }
      begin += count;
    }
  }

  static void take(const ReduceTasks& tasks, void* erased, const ReduceGroup& where, int64_t begin,
                   int64_t end) {
    auto* states = static_cast<State*>(erased);
    const int64_t count = where.count;
    for (int64_t i = 0; i < count; ++i) states[i] = R::of(R::identity(), 0);
    if (tasks.length == 0) return;
    T* data = tasks.call.x.data<T>() + where.in;
    if constexpr (!R::kHasIntegers) {
      if (tasks.interleaved) return take_interleaved(tasks, states, data, begin, end);
    }
    if (tasks.across) {
      for (int64_t block = begin; block < end; block += kRowBlock) {
        take_across(tasks, states, data, count, block, lesser(end, block + kRowBlock));
      }
    } else {
      for (int64_t i = 0; i < count; ++i) {
        take_along(tasks, states[i], data + i * tasks.kept.stride[1], begin, end);
      }
    }
  }

  static void take_along(const ReduceTasks& tasks, State& state, T* data, int64_t begin,
                         int64_t end) {
    alignas(kCacheLine) T dense[kSumBlock];
    for_each_piece(tasks, begin, end, kSumBlock, [&](int64_t offset, int64_t count, int64_t index) {
      const bool is_dense = tasks.run.stride[1] == 1;
      if (!is_dense)
        copy_tile({dense, 0, 1}, {data + offset, 0, tasks.run.stride[1]}, 1, count, sizeof(T));
      R::take_run(state, is_dense ? data + offset : dense, count, index);
    });
  }

  static void take_across(const ReduceTasks& tasks, State* states, T* data, int64_t columns,
                          int64_t begin, int64_t end) {
    using Position = Lane<Signed<Vec<C>>>;
    constexpr int kRows = 4;
    alignas(kCacheLine) C values[kMaxColumns];
    alignas(kCacheLine) Position positions[kMaxColumns];
    alignas(kCacheLine) T dense[kRows * kMaxColumns];
    for (int64_t i = 0; i < columns; i += kLanes<C>) {
      write(values + i, splat<Vec<C>>(R::identity()));
      if constexpr (R::kHasIntegers) write(positions + i, Signed<Vec<C>>{});
    }
    for_each_piece(tasks, begin, end, kRows, [&](int64_t offset, int64_t count, int64_t index) {
      T* rows = data + offset;
      int64_t stride = tasks.run.stride[1];
      if (tasks.kept.stride[1] != 1) {
        copy_tile({dense, columns, 1}, {rows, stride, tasks.kept.stride[1]}, count, columns,
                  sizeof(T));
        rows = dense;
        stride = columns;
      }
      const auto row = static_cast<Position>(index - begin);
      if (!R::kCountsRepeats || count == kRows) {
        R::template take_rows<kRows>(values, positions, rows, stride, columns, row,
                                     R::kCountsRepeats ? kRows - 1 : count - 1);
      } else if constexpr (R::kCountsRepeats) {
        for (int64_t next = 0; next < count; ++next) {
          R::template take_rows<1>(values, positions, rows + next * stride, 0, columns, row);
        }
      }
    });
    for (int64_t i = 0; i < columns; ++i) {
      R::merge(states[i], R::of_rows(values[i], R::kHasIntegers ? positions[i] : 0, begin));
    }
  }

  static void take_interleaved(const ReduceTasks& tasks, State* states, const T* data,
                               int64_t begin, int64_t end) {
    const int64_t columns = tasks.kept.size;
    const int64_t width = kJoinedRows * columns;
    alignas(kCacheLine) C values[kMaxColumns];
    for_each_piece(tasks, begin, end, kJoinedRows * kRowBlock,
                   [&](int64_t offset, int64_t count, int64_t) {
                     const T* row = data + offset;
                     for (int64_t i = 0; i < width; i += kLanes<C>) {
                       write(values + i, splat<Vec<C>>(R::identity()));
                     }
                     for (; count >= 4 * kJoinedRows; count -= 4 * kJoinedRows, row += 4 * width) {
                       R::template take_rows<4, int>(values, nullptr, row, width, width, 0);
                     }
                     for (; count > 0; count -= kJoinedRows, row += width) {
                       const int64_t length = lesser(count, kJoinedRows) * columns;
                       for_each_vector<C>(length, [&](int64_t i, auto part) {
                         const Vec<C> x = pad(load_as<C>(row + i, part), part, R::identity());
                         write(values + i, typename R::Merge{}(read<Vec<C>>(values + i), x));
                       });
                     }
                     for (int64_t first = 0; first < width; first += columns) {
                       for (int64_t i = 0; i < columns; ++i)
                         R::merge(states[i], R::of(values[first + i], 0));
                     }
                   });
  }

  static void merge(void* states, const void* later, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      R::merge(static_cast<State*>(states)[i], static_cast<const State*>(later)[i]);
    }
  }

  static void finish(const ReduceTasks& tasks, const void* erased, const ReduceGroup& where) {
    const auto* states = static_cast<const State*>(erased);
    void* out = tasks.call.out.data();
    const int64_t stride = tasks.kept.stride[0];
    const double divisor = tasks.mean ? static_cast<double>(tasks.length) : 1;
    for (int64_t i = 0, offset = where.out, count = where.count; i < count; ++i, offset += stride) {
      R::write_result(out, offset, states[i], divisor);
    }
  }

  static constexpr ReduceKernel kernel() {
    ReduceKernel kernel{kLanes<C>, sizeof(State), R::kHasIntegers, take, merge, finish, nullptr};
    if constexpr (kIsFloat<T> && !R::kHasIntegers) kernel.reduce_short = reduce_short;
    return kernel;
  }
};

}  // namespace

void compute(const ReduceCall& call) {
  with_ordered(call.x.dtype(), [&](auto tag) {
    using T = typename decltype(tag)::type;
    with_op<Family::Reduce, T>(call.op, [&](auto op) {
      constexpr Reduction kWhat = reduction_of(decltype(op){});
      constexpr bool kIsProduct = kWhat.combine == Combine::Multiply;
      // A sum or a product of 64 bits wraps alike with either sign.
      using Read =
          If<(kWhat.combine == Combine::Add || kIsProduct) && kSame<T, int64_t>, uint64_t, T>;
      using R = If<kIsProduct, Multiplier<Read>,
                   Accumulator<kWhat.combine, kWhat.outcome == Outcome::Position, Read>>;
      static constexpr ReduceKernel kKernel = Reducer<R, Read>::kernel();
      run_reduction(call, kWhat.outcome == Outcome::Mean, kKernel);
    });
  });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
