// Sums, means, extremes and their positions.

#include "backend/cpu/elementary.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/span.h"
#include "backend/cpu/tile.h"
#include "ops/loops.h"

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

  // Takes kRows rows into a vector of results. `row` numbers the first within its block.
  template <int kRows, class Position>
  ANYDEVICE_INLINE static void take_rows(C* values, Position* positions, const T* data,
                                         int64_t stride, int64_t columns, Position row) {
    for_each_vector<C>(columns, [=](int64_t i, auto width) {
      V best = read<V>(values + i);
      Signed<V> at{};
      if constexpr (kPosition) at = read<Signed<V>>(positions + i);
#pragma GCC unroll 4
      for (int next = 0; next < kRows; ++next) {
        const V x = load_as<C>(data + next * stride + i, width);
        if constexpr (kPosition) at = beats(x, best) ? splat<Signed<V>>(row + next) : at;
        best = Merge{}(best, x);
      }
      write(values + i, best);
      if constexpr (kPosition) write(positions + i, at);
    });
  }
};

// The most outputs that one task computes side by side.
constexpr int64_t kMaxColumns = 1024;
// Rows that are summed in vectors before the sum moves to a Total. An int8 lane can number them.
constexpr int64_t kRowBlock = 128;
// So many short rows are taken as one long one.
constexpr int64_t kJoinedRows = 32;
// Few outputs are split into about this many tasks. It must not depend on the number of threads,
// because it sets the order of additions.
constexpr int64_t kWantedTasks = 64;

template <Combine kCombine, bool kPosition, class T>
class Reducer {
  using R = Accumulator<kCombine, kPosition, T>;
  using C = typename R::C;
  using State = typename R::State;

 public:
  Reducer(const ReduceCall& call, Outcome outcome)
      : call_(call),
        mean_(outcome == Outcome::Mean),
        loops_(loops_of(call)),
        kept_(loops_.kept.level(0)),
        run_(loops_.reduced.level(0)),
        length_(loops_.reduced.count()) {
    // Vectors lie across outputs when that is where memory is contiguous, or when runs are short.
    across_ = kept_.size >= kLanes<C> &&
              (run_.size < 4 * kLanes<C> || magnitude(kept_.stride[1]) < magnitude(run_.stride[1]));
    interleaved_ = !kPosition && kept_.stride[1] == 1 && run_.stride[1] == kept_.size &&
                   kept_.size <= kMaxColumns / kJoinedRows && run_.size >= 4 * kJoinedRows;
    const int64_t worth_a_task = ceil_div(kGrain, greater<int64_t>(length_, 1));
    const int64_t wanted = across_ ? greater(worth_a_task, kept_.size / 4) : worth_a_task;
    group_ = lesser(kept_.size, across_ ? round_up(wanted, 256) : wanted);
    group_ = interleaved_ ? kept_.size : lesser(group_, kMaxColumns);
    groups_ = loops_.kept.count(1) * ceil_div(kept_.size, group_);
    const int64_t shortest_part = interleaved_ ? kGrain / group_ : across_ ? 512 : kGrain;
    parts_ = greater<int64_t>(1, lesser(kWantedTasks / groups_, length_ / shortest_part));
  }

  void run() const {
    const Context& context = call_.context;
    if constexpr (kIsFloat<T> && !kPosition) {
      const bool is_short = loops_.reduced.depth == 1 && length_ > 0 && length_ <= 16;
      if (is_short && kept_.stride[0] == 1 && kept_.stride[1] == 1 && kept_.size <= kMaxColumns)
        return run_short();
    }
    if (parts_ == 1) {
      const int64_t grain = kGrain / group_ / greater<int64_t>(length_, 1);
      return context.parallel_for(groups_, grain, [&](int64_t begin, int64_t end) {
        State states[kMaxColumns];
        for (int64_t group = begin; group < end; ++group) {
          take_part(states, group, 0);
          finish(states, group);
        }
      });
    }
    auto* states = context.scratch<State>(groups_ * parts_ * group_);
    context.parallel_tasks(groups_ * parts_, [&](int64_t task, int) {
      take_part(states + task * group_, task / parts_, task % parts_);
    });
    for (int64_t group = 0; group < groups_; ++group) {
      State* first = states + group * parts_ * group_;
      const int64_t count = locate(group).count;
      for (int64_t part = 1; part < parts_; ++part) {
        for (int64_t i = 0; i < count; ++i) R::merge(first[i], first[part * group_ + i]);
      }
      finish(first, group);
    }
  }

 private:
  // For a few rows of a few contiguous outputs, where keeping states would be most of the work.
  void run_short() const {
    const Loop::Level lines = loops_.kept.level(1);
    const auto divisor = static_cast<C>(mean_ ? length_ : 1);
    call_.context.parallel_for(
        loops_.kept.count(1), kGrain / length_ / kept_.size, [&](int64_t begin, int64_t end) {
          while (begin < end) {
            const Loop::Offsets at = loops_.kept.at(begin, 1);
            const int64_t count = lesser(end - begin, lines.size - begin % lines.size);
            for (int64_t line = 0; line < count; ++line) {
              const T* in = call_.x.data<T>() + at.of[1] + line * lines.stride[1];
              T* out = call_.out.data<T>() + at.of[0] + line * lines.stride[0];
              for_each_vector<C>(kept_.size, [&](int64_t i, auto width) {
                auto result = splat<Vec<C>>(R::identity());
                for (int64_t row = 0; row < length_; ++row) {
                  result = typename R::Merge{}(result, load(in + row * run_.stride[1] + i, width));
                }
                store(out + i, R::kSum ? result / divisor : result, width);
              });
            }
            begin += count;
          }
        });
  }

  // Neighbouring outputs along the innermost kept level.
  struct Group {
    int64_t out;
    int64_t in;
    int64_t count;
  };

  Group locate(int64_t group) const {
    const int64_t per_line = ceil_div(kept_.size, group_);
    const Loop::Offsets line = loops_.kept.at(group / per_line, 1);
    const int64_t first = group % per_line * group_;
    return {line.of[0] + first * kept_.stride[0], line.of[1] + first * kept_.stride[1],
            lesser(group_, kept_.size - first)};
  }

  // Calls body(offset, count, index) on evenly strided pieces of steps [begin, end) of the
  // reduction.
  template <class Body>
  ANYDEVICE_INLINE void for_each_piece(int64_t begin, int64_t end, int64_t longest,
                                       Body body) const {
    while (begin < end) {
      const int64_t line = begin < run_.size ? 0 : begin / run_.size;
      const int64_t within = begin - line * run_.size;
      const int64_t count = lesser(longest, lesser(end - begin, run_.size - within));
      body(loops_.reduced.at(line, 1).of[1] + within * run_.stride[1], count, begin);
      begin += count;
    }
  }

  void take_part(State* states, int64_t group, int64_t part) const {
    const Group where = locate(group);
    const int64_t share = ceil_div(length_, parts_);
    const int64_t begin = part * share;
    const int64_t end = lesser(length_, begin + share);
    for (int64_t i = 0; i < where.count; ++i) states[i] = R::of(R::identity(), 0);
    if (length_ == 0) return;
    T* data = call_.x.data<T>() + where.in;
    if constexpr (!kPosition) {
      if (interleaved_) return take_interleaved(states, data, begin, end);
    }
    if (across_) {
      for (int64_t block = begin; block < end; block += kRowBlock) {
        take_across(states, data, where.count, block, lesser(end, block + kRowBlock));
      }
    } else {
      for (int64_t i = 0; i < where.count; ++i) {
        take_along(states[i], data + i * kept_.stride[1], begin, end);
      }
    }
  }

  void take_along(State& state, T* data, int64_t begin, int64_t end) const {
    alignas(kCacheLine) T dense[kSumBlock];
    for_each_piece(begin, end, kSumBlock, [&](int64_t offset, int64_t count, int64_t index) {
      if (run_.stride[1] == 1) return R::take_run(state, data + offset, count, index);
      copy_tile({dense, 0, 1}, {data + offset, 0, run_.stride[1]}, 1, count, sizeof(T));
      R::take_run(state, dense, count, index);
    });
  }

  void take_across(State* states, T* data, int64_t columns, int64_t begin, int64_t end) const {
    using Position = Lane<Signed<Vec<C>>>;
    constexpr int kRows = 4;
    alignas(kCacheLine) C values[kMaxColumns];
    alignas(kCacheLine) Position positions[kMaxColumns];
    alignas(kCacheLine) T dense[kRows * kMaxColumns];
    for (int64_t i = 0; i < round_up(columns, kLanes<C>); ++i) {
      values[i] = R::identity();
      if constexpr (kPosition) positions[i] = 0;
    }
    for_each_piece(begin, end, kRows, [&](int64_t offset, int64_t count, int64_t index) {
      T* rows = data + offset;
      int64_t stride = run_.stride[1];
      if (kept_.stride[1] != 1) {
        copy_tile({dense, columns, 1}, {rows, stride, kept_.stride[1]}, count, columns, sizeof(T));
        rows = dense;
        stride = columns;
      }
      const auto row = static_cast<Position>(index - begin);
      if (count == kRows) {
        return R::template take_rows<kRows>(values, positions, rows, stride, columns, row);
      }
      for (int64_t next = 0; next < count; ++next) {
        R::template take_rows<1>(values, positions, rows + next * stride, 0, columns,
                                 static_cast<Position>(row + next));
      }
    });
    for (int64_t i = 0; i < columns; ++i) {
      R::merge(states[i], R::of(values[i], kPosition ? begin + positions[i] : 0));
    }
  }

  // For a few outputs whose elements take turns in memory, as an image's channels do.
  void take_interleaved(State* states, const T* data, int64_t begin, int64_t end) const {
    const int64_t width = kJoinedRows * kept_.size;
    alignas(kCacheLine) C values[kMaxColumns];
    for_each_piece(begin, end, kJoinedRows * kRowBlock,
                   [&](int64_t offset, int64_t count, int64_t) {
                     const T* row = data + offset;
                     for (int64_t i = 0; i < round_up(width, kLanes<C>); ++i)
                       values[i] = R::identity();
                     for (; count >= 4 * kJoinedRows; count -= 4 * kJoinedRows, row += 4 * width) {
                       R::template take_rows<4, int>(values, nullptr, row, width, width, 0);
                     }
                     for (; count > 0; count -= kJoinedRows, row += width) {
                       const int64_t length = lesser(count, kJoinedRows) * kept_.size;
                       for_each_vector<C>(length, [&](int64_t i, auto part) {
                         const Vec<C> x = pad(load_as<C>(row + i, part), part, R::identity());
                         write(values + i, typename R::Merge{}(read<Vec<C>>(values + i), x));
                       });
                     }
                     for (int64_t first = 0; first < width; first += kept_.size) {
                       for (int64_t i = 0; i < kept_.size; ++i)
                         R::merge(states[i], R::of(values[first + i], 0));
                     }
                   });
  }

  void finish(const State* states, int64_t group) const {
    const Group where = locate(group);
    const TensorView& out = call_.out;
    const double divisor = mean_ ? static_cast<double>(length_) : 1;
    for (int64_t i = 0; i < where.count; ++i) {
      const int64_t offset = where.out + i * kept_.stride[0];
      if constexpr (kPosition) {
        write(out.data<int64_t>() + offset, states[i].index);
      } else if constexpr (!R::kSum) {
        store_one(out.data<T>() + offset, states[i].value);
      } else if constexpr (kIsFloat<T>) {
        store_one(out.data<T>() + offset, static_cast<C>(states[i].value / divisor));
      } else {
        write(out.data<uint64_t>() + offset, states[i].value);
      }
    }
  }

  const ReduceCall& call_;
  bool mean_;
  ReduceLoops loops_;
  Loop::Level kept_;
  Loop::Level run_;
  int64_t length_;
  bool across_;
  bool interleaved_;
  int64_t group_;
  int64_t groups_;
  int64_t parts_;
};

}  // namespace

void compute(const ReduceCall& call) {
  with_ordered(call.x.dtype(), [&](auto tag) {
    using T = typename decltype(tag)::type;
    with_op<Family::Reduce, T>(call.op, [&](auto op) {
      constexpr Reduction kWhat = reduction_of(decltype(op){});
      Reducer<kWhat.combine, kWhat.outcome == Outcome::Position, T>(call, kWhat.outcome).run();
    });
  });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
