// Sums, products, extremes and their positions. No atomics, so results repeat from run to run.

#include "backend/cuda/kernels/team.cuh"
#include "backend/cuda/kernels/values.cuh"

namespace anydevice::cuda {

// Of integers, this takes products too.
template <class T>
struct Sum {
  using Element = T;
  using State = If<kIsFloat<T>, Compute<T>, uint64_t>;

  ANYDEVICE_INLINE static bool multiplies(Combine combine) {
    return !kIsFloat<T> && combine == Combine::Multiply;
  }
  ANYDEVICE_INLINE static State start(Combine combine) { return multiplies(combine) ? 1 : 0; }
  ANYDEVICE_INLINE static State of(Value<T> x, int64_t /*index*/) { return x; }
  ANYDEVICE_INLINE static State merge(Combine combine, State a, State b) {
    return multiplies(combine) ? a * b : a + b;
  }

  ANYDEVICE_INLINE static void finish(const ReduceParams& p, int64_t at, State sum) {
    if constexpr (kIsFloat<T>) {
      static_cast<T*>(p.out)[at] =
          narrow<T>(p.reduction.outcome == Outcome::Mean ? sum / State(p.length) : sum);
    } else {
      static_cast<uint64_t*>(p.out)[at] = sum;
    }
  }
};

// The powers of two of floats are summed apart from their digits, so no partial product overflows.
template <class T>
struct Product {
  using Element = T;
  using C = Compute<T>;
  struct State {
    int64_t power;
    C digits;
  };

  ANYDEVICE_INLINE static State start(Combine /*combine*/) { return {0, 1}; }

  // It is not inlined for every element of every pack.
  __attribute__((noinline)) static State of(C x, int64_t /*index*/) {
    int power = 0;
    const C digits = frexp(x, &power);
    return {power, digits};
  }

  ANYDEVICE_INLINE static State merge(Combine /*combine*/, State a, State b) {
    const C digits = a.digits * b.digits;
    const bool is_small = fabs(digits) < C(0.5);
    return {a.power + b.power - (is_small ? 1 : 0), is_small ? 2 * digits : digits};
  }

  ANYDEVICE_INLINE static void finish(const ReduceParams& p, int64_t at, State all) {
    const auto power = static_cast<int>(lesser<int64_t>(5000, greater<int64_t>(-5000, all.power)));
    static_cast<T*>(p.out)[at] = narrow<T>(ldexp(all.digits, power));
  }
};

// The largest or smallest element, and its position.
template <class T>
struct Extreme {
  using Element = T;
  using C = Value<T>;
  struct State {
    int64_t index;
    C value;
  };

  // Its index loses every tie.
  ANYDEVICE_INLINE static State start(Combine combine) {
    if constexpr (kIsFloat<T>) {
      return {kHighest<int64_t>, combine == Combine::Smaller ? infinity<C>() : -infinity<C>()};
    } else {
      return {kHighest<int64_t>, combine == Combine::Smaller ? C{kHighest<C>} : C{kLowest<C>}};
    }
  }

  ANYDEVICE_INLINE static State of(C x, int64_t index) { return {index, x}; }

  ANYDEVICE_INLINE static State merge(Combine combine, State a, State b) {
    const bool a_nan = a.value != a.value;
    const bool b_nan = b.value != b.value;
    const bool tied = a.value == b.value || (a_nan && b_nan);
    const bool better =
        b_nan || (combine == Combine::Smaller ? b.value < a.value : b.value > a.value);
    return (tied ? b.index < a.index : better) ? b : a;
  }

  ANYDEVICE_INLINE static void finish(const ReduceParams& p, int64_t at, State best) {
    if (p.reduction.outcome == Outcome::Position) {
      static_cast<int64_t*>(p.out)[at] = best.index;
    } else {
      store_values<T>(p.format, Pack<C, 1>{{best.value}}, [&](auto pack) {
        auto element = pack.of[0];
        static_cast<decltype(element)*>(p.out)[at] = element;
      });
    }
  }
};

// The packs that a thread has on their way at once. Integers are widened as they are loaded, which
// waits for them, so they gain nothing from more than one.
template <class T>
inline constexpr int kAtOnce = kIsFloat<T> ? 4 : 1;

// `count` values from the input's element number `first`, `stride` apart, for values_of().
template <class T, int N>
ANYDEVICE_INLINE auto fetch(const ReduceParams& p, int64_t first, int64_t stride, int64_t count) {
  if constexpr (kIsFloat<T>) {
    return fetch_pack<N>(static_cast<const T*>(p.in) + first, stride, count, p.packed);
  } else {
    return load_values<T>(p.format, [&](auto element) {
      return load_pack<N>(static_cast<const decltype(element)*>(p.in) + first, stride, count,
                          p.packed);
    });
  }
}

template <class T, int N>
ANYDEVICE_INLINE Pack<Compute<T>, N> values_of(const Fetched<T, N>& fetched) {
  return widen(fetched);
}

template <class T, int N>
ANYDEVICE_INLINE Pack<T, N> values_of(const Pack<T, N>& values) {
  return values;
}

// Hands on one part of output number `output`, which lies at `at`.
template <class R>
ANYDEVICE_INLINE void emit(const ReduceParams& p, int64_t output, int64_t at, int64_t part,
                           typename R::State state) {
  if (p.parts == 1) return R::finish(p, at, state);
  static_cast<typename R::State*>(p.partials)[output * p.parts + part] = state;
}

template <class R>
ANYDEVICE_INLINE typename R::State merge_team(const ReduceParams& p, typename R::State own,
                                              int width) {
  return across_team(own, width,
                     [&](auto a, auto b) { return R::merge(p.reduction.combine, a, b); });
}

// A team per part of an output, with packs along the reduced elements.
template <class R>
ANYDEVICE_INLINE void along(const ReduceParams& p) {
  using T = typename R::Element;
  constexpr int N = kValuePack<T>;
  const Loop::Level run = p.reduced.levels[0];
  const int64_t per_run = ceil_div(run.size, N);
  const int64_t packs = per_run * p.reduced.count(1);
  const int64_t share = ceil_div(packs, p.parts);
  for_each_item(p.outputs * p.parts, p.width, [&](int64_t item, int lane) {
    const int64_t output = item / p.parts;
    const int64_t part = item - output * p.parts;
    const bool real = output < p.outputs;
    const Loop::Offsets at = p.kept.at(real ? output : 0);
    const int64_t end = real ? lesser(packs, (part + 1) * share) : 0;
    auto state = R::start(p.reduction.combine);
#pragma unroll 1
    for (int64_t first = part * share + lane; first < end; first += kAtOnce<T> * p.width) {
      decltype(fetch<T, N>(p, 0, 0, 0)) fetched[kAtOnce<T>];
      int64_t index[kAtOnce<T>];
      int count[kAtOnce<T>];
#pragma unroll
      for (int turn = 0; turn < kAtOnce<T>; ++turn) {
        const int64_t pack = lesser(first + turn * p.width, end - 1);
        const int64_t line = p.reduced.depth > 1 ? pack / per_run : 0;
        const int64_t column = (pack - line * per_run) * N;
        const int64_t start = at.of[1] + p.reduced.at(line, 1).of[1] + column * run.stride[1];
        index[turn] = line * run.size + column;
        count[turn] = static_cast<int>(lesser<int64_t>(N, run.size - column));
        fetched[turn] = fetch<T, N>(p, start, run.stride[1], count[turn]);
      }
#pragma unroll
      for (int turn = 0; turn < kAtOnce<T>; ++turn) {
        const auto x = values_of(fetched[turn]);
        // The pack is reduced first, so that a sum takes one term for each pack.
        auto own = R::of(x.of[0], index[turn]);
#pragma unroll
        for (int i = 1; i < N; ++i) {
          if (i < count[turn])
            own = R::merge(p.reduction.combine, own, R::of(x.of[i], index[turn] + i));
        }
        if (first + turn * p.width < end) state = R::merge(p.reduction.combine, state, own);
      }
    }
    state = merge_team<R>(p, state, p.width);
    if (real && lane == 0) emit<R>(p, output, at.of[0], part, state);
  });
}

// Packs across neighbouring outputs. A block is `width` packs wide, and its rows share the steps.
template <class R>
ANYDEVICE_INLINE void across(const ReduceParams& p) {
  using T = typename R::Element;
  constexpr int N = kIsFloat<T> ? gpu::across_pack(sizeof(T)) : gpu::kMixedPack;
  __shared__ typename R::State gathered[N][kThreads];
  const Loop::Level line = p.kept.levels[0];
  const int height = kThreads / p.width;
  const int row = threadIdx.x / p.width;
  const int64_t per_line = ceil_div(line.size, int64_t{N} * p.width);
  const int64_t share = ceil_div(p.length, p.parts);
  const int64_t tiles = p.kept.count(1) * per_line;
  for (int64_t item = blockIdx.x; item < tiles * p.parts; item += gridDim.x) {
    const int64_t part = item / tiles;
    const int64_t outer = item % tiles / per_line;
    const int64_t column = (item % per_line * p.width + threadIdx.x % p.width) * N;
    const int64_t count = line.size - column;
    const Loop::Offsets at = p.kept.at(outer, 1);
    typename R::State states[N];
#pragma unroll
    for (auto& state : states) state = R::start(p.reduction.combine);
    const int64_t end = count > 0 ? lesser(p.length, (part + 1) * share) : 0;
#pragma unroll 1
    for (int64_t first = part * share + row; first < end; first += kAtOnce<T> * height) {
      decltype(fetch<T, N>(p, 0, 0, 0)) fetched[kAtOnce<T>];
#pragma unroll
      for (int turn = 0; turn < kAtOnce<T>; ++turn) {
        const int64_t step = lesser(first + turn * height, end - 1);
        const int64_t start = at.of[1] + column * line.stride[1] + p.reduced.at(step).of[1];
        fetched[turn] = fetch<T, N>(p, start, line.stride[1], count);
      }
#pragma unroll
      for (int turn = 0; turn < kAtOnce<T>; ++turn) {
        const int64_t step = first + turn * height;
        const auto x = values_of(fetched[turn]);
#pragma unroll
        for (int i = 0; i < N; ++i) {
          if (step < end)
            states[i] = R::merge(p.reduction.combine, states[i], R::of(x.of[i], step));
        }
      }
    }
#pragma unroll
    for (int i = 0; i < N; ++i) gathered[i][threadIdx.x] = states[i];
    __syncthreads();
    for (int i = row; i < N && i < count; i += height) {
      auto state = R::start(p.reduction.combine);
      for (int other = threadIdx.x % p.width; other < kThreads; other += p.width) {
        state = R::merge(p.reduction.combine, state, gathered[i][other]);
      }
      emit<R>(p, outer * line.size + column + i, at.of[0] + (column + i) * line.stride[0], part,
              state);
    }
    __syncthreads();
  }
}

// A team per output, over its parts.
template <class R>
ANYDEVICE_INLINE void finish(const ReduceParams& p) {
  const auto* partials = static_cast<const typename R::State*>(p.partials);
  for_each_item(p.outputs, p.width, [&](int64_t output, int lane) {
    auto state = R::start(p.reduction.combine);
    for (int64_t part = lane; output < p.outputs && part < p.parts; part += p.width) {
      state = R::merge(p.reduction.combine, state, partials[output * p.parts + part]);
    }
    state = merge_team<R>(p, state, p.width);
    if (output < p.outputs && lane == 0) R::finish(p, p.kept.at(output).of[0], state);
  });
}

#define ANYDEVICE_STAGES(name, suffix, R)                                            \
  ANYDEVICE_KERNEL(name##_along_##suffix, kThreads, ReduceParams) { along<R>(p); }   \
  ANYDEVICE_KERNEL(name##_across_##suffix, kThreads, ReduceParams) { across<R>(p); } \
  ANYDEVICE_KERNEL(name##_finish_##suffix, kThreads, ReduceParams) { finish<R>(p); }
#define ANYDEVICE_DEFINE(suffix, T) \
  ANYDEVICE_STAGES(sum, suffix, Sum<T>) ANYDEVICE_STAGES(extreme, suffix, Extreme<T>)
ANYDEVICE_ORDERED(ANYDEVICE_DEFINE)
#define ANYDEVICE_DEFINE_PRODUCT(suffix, T) ANYDEVICE_STAGES(product, suffix, Product<T>)
ANYDEVICE_FLOATS(ANYDEVICE_DEFINE_PRODUCT)

}  // namespace anydevice::cuda
