// What each reduction does with its elements. reduce.cpp brings them.
#pragma once

#include "backend/cpu/elementary.h"
#include "backend/cpu/span.h"
#include "ops/reduction.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

// The arithmetic of a reduction. `kTracks` says whether it tracks where its result came from.
template <Combine kCombine, bool kTracks, class T>
struct Accumulator {
  static constexpr bool kPosition = kTracks;
  // Whether take_rows() keeps an integer beside each value.
  static constexpr bool kHasIntegers = kPosition;
  // Whether an element changes the result again if it is taken twice.
  static constexpr bool kCountsRepeats = kCombine == Combine::Add;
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

  // That of the rows from number `first` on, from what take_rows() has left.
  ANYDEVICE_INLINE static State of_rows(C value, int64_t position, int64_t first) {
    return of(value, first + position);
  }

  ANYDEVICE_INLINE static void write_result(void* out, int64_t offset, State state,
                                            double divisor) {
    if constexpr (kPosition) {
      write(static_cast<int64_t*>(out) + offset, state.index);
    } else if constexpr (!kSum) {
      store_one(static_cast<T*>(out) + offset, state.value);
    } else if constexpr (kIsFloat<T>) {
      store_one(static_cast<T*>(out) + offset, static_cast<C>(state.value / divisor));
    } else {
      write(static_cast<uint64_t*>(out) + offset, state.value);
    }
  }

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

// As Accumulator, for products. The powers of two of floats are summed apart from their digits, so
// no partial product overflows, in whatever order they are taken.
template <class T>
struct Multiplier {
  static constexpr bool kHasIntegers = true;
  static constexpr bool kCountsRepeats = true;
  using C = If<kIsFloat<T>, Compute<T>, uint64_t>;
  using V = Vec<C>;
  using Powers = Signed<V>;

  struct State {
    If<kIsFloat<T>, double, uint64_t> value;
    int64_t power;
  };

  static constexpr C identity() { return 1; }
  ANYDEVICE_INLINE static State of(C value, int64_t power) { return {value, power}; }
  ANYDEVICE_INLINE static State of_rows(C value, int64_t power, int64_t /*first*/) {
    return {value, power};
  }

  // Takes x into a product. Its digits are within a factor of the root of 2 from one, so a
  // float32 holds the product of over 250 of those.
  ANYDEVICE_INLINE static void multiply(V& digits, Powers& powers, V x) {
    if constexpr (kIsFloat<T>) {
      const auto is_ordinary = (x != 0) & (absolute(x) < kInfinity<C>);
      const auto [n, f] = Normalised<V>(is_ordinary ? absolute(x) : splat<V>(1));
      powers += __builtin_convertvector(n, Powers);
      x = is_ordinary ? with_sign(f + 1, x) : x;
    }
    digits *= x;
  }

  // Takes N vectors in, at the cost of one if none is far enough from 1 to overflow with the rest.
  template <int N, class Load>
  ANYDEVICE_INLINE static void multiply_all(V& digits, Powers& powers, Load load) {
    constexpr C kFar = C{1 << 15};
    V product = load(0);
    V least = absolute(product);
    V most = least;
#pragma GCC unroll 8
    for (int i = 1; i < N; ++i) {
      const V x = load(i);
      product *= x;
      least = min_or_second(absolute(x), least);
      most = max_or_second(absolute(x), most);
    }
    if (!kIsFloat<T> || !any((least < 1 / kFar) | (most > kFar)))
      return multiply(digits, powers, product);
    for (int i = 0; i < N; ++i) multiply(digits, powers, load(i));
  }

  ANYDEVICE_INLINE static void merge(State& state, State later) {
    state = {state.value * later.value, state.power + later.power};
    if constexpr (kIsFloat<T>) {
      if (const double size = __builtin_fabs(state.value); size < 0x1p-200 || size > 0x1p200) {
        int power = 0;
        state.value = __builtin_frexp(state.value, &power);
        state.power += size < kInfinity<double> ? power : 0;
      }
    }
  }

  static void take_run(State& state, const T* run, int64_t count, int64_t /*first*/) {
    constexpr int64_t kGroup = 8 * kLanes<C>;
    for (int64_t i = 0; i < count;) {
      const int64_t end = lesser(count, i + 16 * kGroup);
      V digits = splat<V>(1);
      Powers powers{};
      for (; i + kGroup <= end; i += kGroup)
        multiply_all<8>(digits, powers, [=](int j) { return load_as<C>(run + i + j * kLanes<C>); });
      for_each_vector<C>(end - i, [&](int64_t j, auto width) {
        multiply(digits, powers, pad(load_as<C>(run + i + j, width), width, 1));
      });
      i = end;
      V lanes = splat<V>(1);
      multiply(lanes, powers, digits);
      merge(state, of(fold(lanes, [](auto a, auto b) { return a * b; }), fold_sum(powers)));
    }
  }

  template <int kRows, class Power>
  ANYDEVICE_INLINE static void take_rows(C* values, Power* all_powers, const T* data,
                                         int64_t stride, int64_t columns, Power /*row*/,
                                         int64_t /*last*/ = 0) {
    for_each_vector<C>(columns, [=](int64_t i, auto width) {
      V digits = read<V>(values + i);
      auto powers = read<Powers>(all_powers + i);
      multiply_all<kRows>(digits, powers,
                          [=](int row) { return load_as<C>(data + row * stride + i, width); });
      write(values + i, digits);
      write(all_powers + i, powers);
    });
  }

  ANYDEVICE_INLINE static void write_result(void* out, int64_t offset, State state,
                                            double /*divisor*/) {
    if constexpr (kIsFloat<T>) {
      const auto power =
          static_cast<int>(lesser<int64_t>(5000, greater<int64_t>(-5000, state.power)));
      store_one(static_cast<T*>(out) + offset, static_cast<C>(__builtin_ldexp(state.value, power)));
    } else {
      write(static_cast<uint64_t*>(out) + offset, state.value);
    }
  }
};

}  // namespace anydevice::cpu::ANYDEVICE_ISA
