// Sums, means, extremes and their positions.

#include "backend/cpu/elementary.h"
#include "backend/cpu/host/reduce_tasks.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/span.h"
#include "backend/cpu/tile.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// The arithmetic of a reduction. `kPosition` says whether it tracks where its result came from.
template <Combine kCombine, bool kPosition, class T>
struct Accumulator {
  static constexpr bool kSum = kCombine == Combine::Add;
  static constexpr bool kSmallest = kCombine == Combine::Smaller;
  static_assert(kSum || kSmallest || kCombine == Combine::Larger);
  // The type of a vector's lanes, and of a running result.
  using C = If<kSum && !kIsFloat<T>, uint64_t, Compute<T>>;
  using Wide = If<kSum && kIsFloat<T>, Total<C>, C>;
  using V = Vec<C>;

  struct State {
    Wide value;
    int64_t index;
  };

  static constexpr C identity() {
    if constexpr (kSum) {
      return 0;
    } else if constexpr (kIsFloat<T>) {
      return kSmallest ? kInfinity<C> : -kInfinity<C>;
    } else if constexpr (kSame<T, Bool>) {
      return kSmallest ? 1 : 0;
    } else {
      return kSmallest ? kHighest<C> : kLowest<C>;
    }
  }

  // The state of a reduction over one value.
  ANYDEVICE_INLINE static State of(C value, int64_t index) { return {Wide{value}, index}; }

  struct Merge {
    template <class U>
    ANYDEVICE_INLINE U operator()(U a, U b) const {
      if constexpr (kSum) return a + b;
      return kSmallest ? minimum(a, b) : maximum(a, b);
    }
  };

  // Whether `later` takes the place of `earlier`: NaN beats any number, and ties keep the first.
  template <class U>
  ANYDEVICE_INLINE static auto beats(U later, U earlier) {
    return (earlier == earlier) & ((kSmallest ? later >= earlier : later <= earlier) == 0);
  }

  ANYDEVICE_INLINE static void merge(State& state, State later) {
    if constexpr (kSum) {
      state.value += later.value;
    } else if (beats(later.value, state.value)) {
      state = later;
    }
  }

  static C of_run(const T* run, int64_t count) {
    if constexpr (!kSum && kIsFloat<T>) {
      // Merge takes three instructions, to keep a NaN. A sum beside the extreme shows that there is
      // none in one.
      constexpr int64_t kStep = 4 * kLanes<C>;
      const auto pick = [](auto a, auto b) {
        return kSmallest ? min_or_second(a, b) : max_or_second(a, b);
      };
      V best[2] = {splat<V>(identity()), splat<V>(identity())};
      V sums[2] = {};
      // The last step overlaps the one before.
      for (int64_t i = 0; count >= kStep && i < count; i += kStep) {
        const T* values = run + lesser(i, count - kStep);
#pragma GCC unroll 2
        for (int64_t half = 0; half < 2; ++half, values += kStep / 2) {
          const V a = load(values);
          const V b = load(values + kLanes<C>);
          best[half] = pick(best[half], pick(a, b));
          sums[half] += a + b;
        }
      }
      if (const V sum = sums[0] + sums[1]; count >= kStep && !any(sum != sum))
        return fold(pick(best[0], best[1]), pick);
    }
    const auto step = [run](V so_far, int64_t i, auto width) {
      return Merge{}(so_far, pad(load_as<C>(run + i, width), width, identity()));
    };
    return fold(accumulate(0, count, splat<V>(identity()), step, Merge{}), Merge{});
  }

  // Takes in up to kSumBlock contiguous elements, the first of which has index `first`.
  static void take_run(State& state, const T* run, int64_t count, int64_t first) {
    // The first bool that differs from the identity decides.
    if (kSame<T, Bool> && !kSum && state.value != identity()) return;
    const C value = of_run(run, count);
    if constexpr (kPosition) {
      if (beats(value, state.value)) state = {value, first + find(run, count, value)};
    } else {
      merge(state, of(value, 0));
    }
  }

  // Stays inside the run even if another thread has overwritten `value`.
  static int64_t find(const T* run, int64_t count, C value) {
    constexpr int64_t kStep = kLanes<C>;
    const auto matches = [run, value](int64_t i, auto width) {
      const V x = load(run + i, width);
      // If the run has a NaN, that is `value`.
      if constexpr (kIsFloat<C>) {
        return (x == value) | (x != x);
      } else {
        return x == value;
      }
    };
    int64_t i = 0;
    for (const Whole all; i + 4 * kStep < count; i += 4 * kStep) {
      if (any(matches(i, all) | matches(i + kStep, all) | matches(i + 2 * kStep, all) |
              matches(i + 3 * kStep, all)))
        break;
    }
    while (i + kStep < count && !any(matches(i, Whole{}))) i += kStep;
    const uint64_t found = mask_bits(matches(i, Part{lesser(kStep, count - i)}));
    return lesser(count - 1, found == 0 ? i : i + __builtin_ctzll(found) / int64_t{sizeof(C)});
  }

  // Takes kRows rows into a vector of results. `row` numbers the first within its block. Row `last`
  // stands in for any after it, which changes no extreme.
  template <int kRows, class Position>
  ANYDEVICE_INLINE static void take_rows(C* values, Position* positions, const T* data,
                                         int64_t stride, int64_t columns, Position row,
                                         int64_t last = kRows - 1) {
    for_each_vector<C>(columns, [=](int64_t i, auto width) {
      V best = read<V>(values + i);
      Signed<V> at{};
      if constexpr (kPosition) at = read<Signed<V>>(positions + i);
#pragma GCC unroll 4
      for (int next = 0; next < kRows; ++next) {
        const V x = load_as<C>(data + lesser<int64_t>(next, last) * stride + i, width);
        if constexpr (kPosition) at = beats(x, best) ? splat<Signed<V>>(row + next) : at;
        best = Merge{}(best, x);
      }
      write(values + i, best);
      if constexpr (kPosition) write(positions + i, at);
    });
  }
};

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

// The functions of a ReduceKernel.
template <Combine kCombine, bool kPosition, class T>
struct Reducer {
  using R = Accumulator<kCombine, kPosition, T>;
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
    if constexpr (!kPosition) {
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
      if constexpr (kPosition) write(positions + i, Signed<Vec<C>>{});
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
      if (!R::kSum || count == kRows) {
        R::template take_rows<kRows>(values, positions, rows, stride, columns, row,
                                     R::kSum ? kRows - 1 : count - 1);
      } else if constexpr (R::kSum) {
        for (int64_t next = 0; next < count; ++next) {
          R::template take_rows<1>(values, positions, rows + next * stride, 0, columns, row);
        }
      }
    });
    for (int64_t i = 0; i < columns; ++i) {
      R::merge(states[i], R::of(values[i], kPosition ? begin + positions[i] : 0));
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
      if constexpr (kPosition) {
        write(static_cast<int64_t*>(out) + offset, states[i].index);
      } else if constexpr (!R::kSum) {
        store_one(static_cast<T*>(out) + offset, states[i].value);
      } else if constexpr (kIsFloat<T>) {
        store_one(static_cast<T*>(out) + offset, static_cast<C>(states[i].value / divisor));
      } else {
        write(static_cast<uint64_t*>(out) + offset, states[i].value);
      }
    }
  }

  static constexpr ReduceKernel kernel() {
    ReduceKernel kernel{kLanes<C>, sizeof(State), kPosition, take, merge, finish, nullptr};
    if constexpr (kIsFloat<T> && !kPosition) kernel.reduce_short = reduce_short;
    return kernel;
  }
};

}  // namespace

void compute(const ReduceCall& call) {
  with_ordered(call.x.dtype(), [&](auto tag) {
    using T = typename decltype(tag)::type;
    with_op<Family::Reduce, T>(call.op, [&](auto op) {
      constexpr Reduction kWhat = reduction_of(decltype(op){});
      // A sum of 64 bits wraps alike with either sign.
      using Read = If<kWhat.combine == Combine::Add && kSame<T, int64_t>, uint64_t, T>;
      static constexpr ReduceKernel kKernel =
          Reducer<kWhat.combine, kWhat.outcome == Outcome::Position, Read>::kernel();
      run_reduction(call, kWhat.outcome == Outcome::Mean, kKernel);
    });
  });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
