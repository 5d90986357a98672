// Vector loops over contiguous elements of any dtype.
//
// A tensor may start at any byte, as a mapped weight does if its file's header is not padded. So
// kernels reach its elements through these functions, or read() and write(), and never by `*`.
#pragma once

#include "backend/cpu/host/grain.h"
#include "backend/cpu/simd.h"
#include "ops/long_sum.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

// An output this large would only push its inputs out of the caches.
inline constexpr int64_t kStreamingBytes = int64_t{24} << 20;

// How much of a vector a step covers.
struct Whole {};
struct Part {
  int64_t count;
};

template <class T>
using Stored = If<kIsHalf<T> || kSame<T, Bool>, BitsOf<T>, T>;

template <class C, class T, class Raw>
ANYDEVICE_INLINE Vec<C> widen(Raw raw) {
  if constexpr (kSame<T, Float16>) {
    return from_float16(raw);
  } else if constexpr (kSame<T, BFloat16>) {
    return from_bfloat16(raw);
  } else if constexpr (kSame<T, Bool>) {
    return convert_lanes<C>(min_or_second(raw, splat<Raw>(1)));
  } else {
    return convert_lanes<C>(raw);
  }
}

template <class T, class V>
ANYDEVICE_INLINE auto narrow(V v) {
  if constexpr (kSame<T, Float16>) {
    return to_float16(v);
  } else if constexpr (kSame<T, BFloat16>) {
    return to_bfloat16(v);
  } else {
    static_assert(kSame<Stored<T>, Lane<V>>);
    return v;
  }
}

template <class C, class T>
ANYDEVICE_INLINE Vec<C> load_as(const T* from, Whole /*width*/ = {}) {
  return widen<C, T>(read<Vec<Stored<T>, kLanes<C>>>(from));
}

template <class C, class T>
ANYDEVICE_INLINE Vec<C> load_as(const T* from, Part part) {
  return widen<C, T>(read_first<Vec<Stored<T>, kLanes<C>>>(from, part.count));
}

template <class T, class Width = Whole>
ANYDEVICE_INLINE Vec<Compute<T>> load(const T* from, Width width = {}) {
  return load_as<Compute<T>>(from, width);
}

template <class T, class V>
ANYDEVICE_INLINE void store(T* to, V v, Whole /*width*/ = {}) {
  write(to, narrow<T>(v));
}

template <class T, class V>
ANYDEVICE_INLINE void store(T* to, V v, Part part) {
  write_first(to, narrow<T>(v), part.count);
}

template <class T>
ANYDEVICE_INLINE Compute<T> load_one(const T* from) {
  if constexpr (kIsHalf<T>) {
    return widen<float, T>(Halves{read<uint16_t>(from)})[0];
  } else {
    return convert<Compute<T>>(read<T>(from));
  }
}

template <class T>
ANYDEVICE_INLINE void store_one(T* to, Compute<T> value) {
  write(to, static_cast<T>(narrow<T>(splat<Vec<Compute<T>>>(value))[0]));
}

// v, with `fill` in the lanes that the step does not cover.
template <class V>
ANYDEVICE_INLINE V pad(V v, Whole /*width*/, Lane<V> /*fill*/) {
  return v;
}

template <class V>
ANYDEVICE_INLINE V pad(V v, Part part, Lane<V> fill) {
  return count_up<Signed<V>>() < static_cast<Lane<Signed<V>>>(part.count) ? v : splat<V>(fill);
}

// Calls step(i, width) for each vector of C in [0, count).
template <class C, class Step>
ANYDEVICE_INLINE void for_each_vector(int64_t count, Step step) {
  int64_t i = 0;
  for (; i + kLanes<C> <= count; i += kLanes<C>) step(i, Whole{});
  if (i < count) step(i, Part{count - i});
}

template <class V, size_t... Index>
ANYDEVICE_INLINE V even_lanes(V a, V b, std::index_sequence<Index...> /*lanes*/) {
  return shuffle<2 * Index...>(a, b);
}

// As load(), for `count` elements that are `stride` apart. It reads nothing past the last.
template <class T>
ANYDEVICE_INLINE Vec<Compute<T>> load_spaced(const T* from, int64_t stride, int64_t count) {
  constexpr int64_t kAll = kLanes<Compute<T>>;
  if (stride == 1) return count == kAll ? load(from) : load(from, Part{count});
  Vec<Compute<T>> values{};
  if (stride == 2) {
    const int64_t span = 2 * count - 1;
    if (span > kAll) values = load(from + kAll, Part{span - kAll});
    return even_lanes(span >= kAll ? load(from) : load(from, Part{span}), values,
                      std::make_index_sequence<kAll>{});
  }
  for (int64_t lane = 0; lane < count; ++lane) values[lane] = load_one(from + lane * stride);
  return values;
}

// An input that is either a run of elements or one element for all, so that one loop serves both.
// It must outlive its readers.
template <class T>
class Input {
 public:
  struct Reader {
    const T* data;
    int64_t mask;

    // As load_as(data + i, width).
    template <class C = Compute<T>, class Width>
    ANYDEVICE_INLINE Vec<C> at(int64_t i, Width width) const {
      return load_as<C>(data + (i & mask), width);
    }
  };

  ANYDEVICE_INLINE Input(const void* data, bool repeated)
      : reader_{static_cast<const T*>(repeated ? &copies_ : data), repeated ? 0 : -1} {
    if (repeated) copies_ = splat<Vec<BitsOf<T>>>(read<BitsOf<T>>(data));
  }
  Input(const Input&) = delete;

  ANYDEVICE_INLINE Reader reader() const { return reader_; }

 private:
  Vec<BitsOf<T>> copies_;
  Reader reader_;
};

template <class T, class Value>
__attribute__((noinline, flatten)) void generate_edge(T* out, int64_t begin, int64_t end,
                                                      Value value) {
  for (int64_t i = begin; i < end; i += kLanes<Compute<T>>) {
    const Part part{lesser(end - i, kLanes<Compute<T>>)};
    store(out + i, value(i, part), part);
  }
}

// Stores value(i, width) at out + i, for each vector in [0, count). Have `value` capture copies:
// the compiler must assume that every store changes what a reference refers to.
template <class T, class Value>
__attribute__((flatten)) void generate(T* out, int64_t count, bool streaming, Value value) {
  constexpr int64_t kStep = kLanes<Compute<T>>;
  constexpr int64_t kLine = kCacheLine / sizeof(T);
  int64_t i = 0;
  if (streaming && count >= 4 * kLine && reinterpret_cast<uintptr_t>(out) % sizeof(T) == 0) {
    // Whole lines only: a line that gets both kinds of store is written twice.
    i = -reinterpret_cast<uintptr_t>(out) % kCacheLine / sizeof(T);
    if (i > 0) generate_edge(out, 0, i, value);
    for (const int64_t end = count - (count - i) % kLine; i < end; i += kStep) {
      write_streaming(out + i, narrow<T>(value(i, Whole{})));
    }
  }
#pragma GCC unroll 2
  for (; i + kStep <= count; i += kStep) store(out + i, value(i, Whole{}));
  if (i < count) generate_edge(out, i, count, value);
}

// Folds step(accumulator, i, width) over [begin, end), in four independent chains that `combine`
// joins at the end.
template <class V, class Step, class Combine>
__attribute__((flatten)) V accumulate(int64_t begin, int64_t end, V start, Step step,
                                      Combine combine) {
  constexpr int64_t kStep = kLanesOf<V>;
  V a = start;
  V b = start;
  V c = start;
  V d = start;
  int64_t i = begin;
  for (; i + 4 * kStep <= end; i += 4 * kStep) {
    a = step(a, i, Whole{});
    b = step(b, i + kStep, Whole{});
    c = step(c, i + 2 * kStep, Whole{});
    d = step(d, i + 3 * kStep, Whole{});
  }
  for (; i + kStep <= end; i += kStep) a = step(a, i, Whole{});
  if (i < end) b = step(b, i, Part{end - i});
  return combine(combine(a, b), combine(c, d));
}

// Sums are kept in vectors only this long, so their error does not grow with the length.
inline constexpr int64_t kSumBlock = 2048;

// What the sums of such blocks are added up in: something more precise than C.
template <class C>
using Total = If<kSame<C, double>, LongSum<double>, double>;

// The sum that step(accumulator, i, width) builds over [0, count).
template <class C, class Step>
ANYDEVICE_INLINE double sum_of(int64_t count, Step step) {
  Total<C> total{};
  for (int64_t begin = 0; begin < count; begin += kSumBlock) {
    total += fold_sum(accumulate(begin, lesser(count, begin + kSumBlock), Vec<C>{}, step,
                                 [](auto a, auto b) { return a + b; }));
  }
  return total;
}

// Applies carry() to each of `count` sums. Both arrays are padded to whole vectors.
template <class C>
void carry_all(C* high, C* low, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes<C>) {
    Vec<C> upper = load(high + i);
    Vec<C> lower = load(low + i);
    carry(upper, lower);
    store(high + i, upper);
    store(low + i, lower);
  }
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
