// The innermost loops of gemm.h. Each takes its multiply-add from Step::add(a, b, sum), and
// works on a copy of its Strip, which the compiler knows that no store changes.
#pragma once

#include "backend/cpu/gemm.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

// Where b is not packed, this many rows by four vectors of sums fill the registers.
inline constexpr int kTileRows = kRegisters == 32 ? 6 : 3;

template <int kValue>
using Count = std::integral_constant<int, kValue>;

template <int kMost, class Body>
ANYDEVICE_INLINE void with_count(int64_t count, const Body& body) {
  if constexpr (kMost > 1) {
    if (count < kMost) return with_count<kMost - 1>(count, body);
  }
  body(Count<kMost>{});
}

// Calls body(first, Count<rows>{}) for tiles that cover the rows. The last is never a lone row
// after others, which would leave the multipliers waiting on their own results.
template <class Body>
ANYDEVICE_INLINE void for_each_row_tile(int64_t rows, const Body& body) {
  for (int64_t first = 0; first < rows;) {
    const int64_t left = rows - first;
    const int64_t height = left <= kTileRows ? left : lesser<int64_t>(kTileRows, (left + 1) / 2);
    with_count<kTileRows>(height,
                          [&](auto count) __attribute__((always_inline)) { body(first, count); });
    first += height;
  }
}

// The loop that nearly all of a product's time is spent in.
template <class Step, class C, int kRows, int kVectors>
ANYDEVICE_INLINE void multiply_panel(C* c, int64_t c_pitch, const C* a, int64_t a_pitch,
                                     const C* panel, int64_t depth, bool add,
                                     const C* wanted_next) {
  using V = Vec<C>;
  V sums[kRows][kVectors] = {};
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    __builtin_prefetch(c + row * c_pitch + kPanelColumns<C> - 1, 1);
  }
  const auto take_step = [&](int64_t step) __attribute__((always_inline)) {
    V b[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      b[v] = load(panel + step * kPanelColumns<C> + v * kLanes<C>);
    }
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const V value = splat<V>(load_one(a + row * a_pitch + step));
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[row][v] = Step::add(value, b[v], sums[row][v]);
    }
  };
  constexpr int64_t kLine = kCacheLine / sizeof(C);
  int64_t step = 0;
  for (; step + kLine <= depth; step += kLine) {
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) __builtin_prefetch(wanted_next + row * a_pitch + step);
#pragma GCC unroll 4
    for (int64_t within = 0; within < kLine; ++within) take_step(step + within);
  }
  for (; step < depth; ++step) take_step(step);
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      C* to = c + row * c_pitch + v * kLanes<C>;
      store(to, add ? load(to) + sums[row][v] : sums[row][v]);
    }
  }
}

template <class Step, class C, int kRows, int kVectors = kPanelVectors>
__attribute__((noinline)) void multiply_panels(const Strip<C>& strip) {
  const Strip<C> s = strip;
  for (int64_t column = 0; column < s.columns; column += kPanelColumns<C>) {
    // With few panels, the time would go to waiting for the next strip of a layer's weights. Any
    // sooner than the last panel, that strip could push this one out of the cache.
    const bool last = column + kPanelColumns<C> >= s.columns;
    multiply_panel<Step, C, kRows, kVectors>(s.c + column, s.c_pitch, s.a, s.a_pitch,
                                             static_cast<const C*>(s.b) + column * s.b_pitch,
                                             s.depth, s.add, last ? s.a + kRows * s.a_pitch : s.a);
  }
}

template <class Step, class C, int kRows = kStripRows>
ANYDEVICE_INLINE void multiply_whole_panels(const Strip<C>& strip) {
  if constexpr (kRows > 1) {
    if (strip.rows < kRows) return multiply_whole_panels<Step, C, kRows - 1>(strip);
  }
  multiply_panels<Step, C, kRows>(strip);
}

template <class Step, class C>
void multiply_by_panels(const Strip<C>& strip) {
  constexpr int64_t kWidth = kPanelColumns<C>;
  const int64_t rest = strip.columns % kWidth;
  if (rest == 0) return multiply_whole_panels<Step>(strip);
  Strip<C> part = strip;
  part.columns -= rest;
  multiply_whole_panels<Step>(part);

  alignas(kCacheLine) C last[kStripRows * kWidth];
  C* c = strip.c + part.columns;
  const Strip<C> narrow{last,
                        kWidth,
                        strip.a,
                        strip.a_pitch,
                        static_cast<const C*>(strip.b) + part.columns * strip.b_pitch,
                        strip.b_pitch,
                        strip.rows,
                        kWidth,
                        strip.depth,
                        false};
  // Only a whole strip is worth code of its own for the vectors that are in use.
  if (strip.rows < kStripRows) {
    multiply_whole_panels<Step>(narrow);
  } else {
    with_count<kPanelVectors>(ceil_div(rest, kLanes<C>), [&](auto vectors) {
      multiply_panels<Step, C, kStripRows, vectors()>(narrow);
    });
  }
  for (int64_t row = 0; row < strip.rows; ++row, c += strip.c_pitch) {
    for_each_vector<C>(rest, [&](int64_t i, auto width) {
      const Vec<C> sum = load(last + row * kWidth + i);
      store(c + i, strip.add ? load(c + i, width) + sum : sum, width);
    });
  }
}

// Adds the products of kRows rows of a with four columns of b, from step `i` on, for one vector.
template <class Step, int kRows, class C, class T, class Width>
ANYDEVICE_INLINE void dot_step(Vec<C> (&sums)[kRows][4], const C* a, int64_t a_pitch,
                               const T* const (&b)[4], int64_t i, Width width) {
  Vec<C> left[kRows];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) left[r] = in_register(load(a + r * a_pitch + i, width));
#pragma GCC unroll 4
  for (int c = 0; c < 4; ++c) {
    const Vec<C> right = in_register(load(b[c] + i, width));
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) sums[r][c] = Step::add(left[r], right, sums[r][c]);
  }
}

// As dot_step(), for two whole vectors.
template <class Step, int kRows, class C, class T>
ANYDEVICE_INLINE void dot_steps(Vec<C> (&sums)[kRows][4], const C* a, int64_t a_pitch,
                                const T* const (&b)[4], int64_t i, int64_t ahead) {
  constexpr int64_t kLines = 4 * ceil_div(2 * kLanes<C> * sizeof(T), kCacheLine);
#pragma GCC unroll 8
  for (int64_t line = 0; line < kLines; ++line)
    __builtin_prefetch(reinterpret_cast<const char*>(b[line % 4] + i) + ahead +
                       line / 4 * kCacheLine);
  dot_step<Step>(sums, a, a_pitch, b, i, Whole{});
  dot_step<Step>(sums, a, a_pitch, b, i + kLanes<C>, Whole{});
}

// The dot products of kRows rows of a with four columns of b, which are `apart` from `column` on.
template <class Step, int kRows, class C, class T>
ANYDEVICE_INLINE void dot_tile(const Strip<C>& s, int64_t row, int64_t column, int64_t apart,
                               const T* const (&b)[4]) {
  const C* a = s.a + row * s.a_pitch;
  Vec<C> sums[kRows][4] = {};
  int64_t i = 0;
  for (; i + 2 * kLanes<C> <= s.depth; i += 2 * kLanes<C>)
    dot_steps<Step>(sums, a, s.a_pitch, b, i, s.ahead);
  for (; i < s.depth; i += kLanes<C>)
    dot_step<Step>(sums, a, s.a_pitch, b, i, Part{lesser(kLanes<C>, s.depth - i)});
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    C* to = s.c + (row + r) * s.c_pitch + column;
    const auto totals = fold_each(sums[r], [](auto x, auto y) { return x + y; });
    if constexpr (kSame<C, float>) {
      if (apart == 1 && column + 4 <= s.columns) {
        write(to, s.add ? read<Vec<C, 4>>(to) + totals : totals);
        continue;
      }
    }
#pragma GCC unroll 4
    for (int c = 0; c < 4; ++c, to += apart) {
      if (column + c * apart < s.columns) write(to, s.add ? read<C>(to) + totals[c] : totals[c]);
    }
  }
}

// As dot_tile(), for all the whole tiles of columns as short as attention's keys. The work around a
// tile would otherwise cost as much as its products.
template <class Step, int kRows, class T>
__attribute__((noinline)) void dot_short_columns(const Strip<float>& strip, int64_t row) {
  const auto s = strip;
  const float* a = s.a + row * s.a_pitch;
  float* to = s.c + row * s.c_pitch;
  const T* first = static_cast<const T*>(s.b);
  for (const float* end = to + s.columns / 4 * 4; to < end; to += 4, first += 4 * s.b_pitch) {
    const T* const b[4] = {first, first + s.b_pitch, first + 2 * s.b_pitch, first + 3 * s.b_pitch};
    Vec<float> sums[kRows][4] = {};
    dot_steps<Step>(sums, a, s.a_pitch, b, 0, s.ahead);
    for (int64_t i = 2 * kLanes<float>; i < s.depth; i += 2 * kLanes<float>)
      dot_steps<Step>(sums, a, s.a_pitch, b, i, s.ahead);
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r)
      write(to + r * s.c_pitch, fold_each(sums[r], [](auto x, auto y) { return x + y; }));
  }
}

template <class Step, class T>
__attribute__((noinline)) void dot_columns(const Strip<Compute<T>>& strip) {
  const auto s = strip;
  // Each of four long columns comes from another quarter of b, which makes four long streams. Short
  // ones are neighbours, whose results are written together.
  const int64_t tiles = ceil_div(s.columns, 4);
  const bool spread = s.depth * sizeof(T) > 512;
  const int64_t apart = spread ? tiles : 1;
  int64_t tile = 0;
  if constexpr (kSame<Compute<T>, float>) {
    if (!spread && !s.add && s.depth > 0 && s.depth % (2 * kLanes<float>) == 0 &&
        s.rows <= 2 * kStripRows) {
      for_each_row_tile(
          s.rows, [&](int64_t row, auto count) { dot_short_columns<Step, count(), T>(s, row); });
      tile = s.columns / 4;
    }
  }
  for (; tile < tiles; ++tile) {
    const int64_t column = spread ? tile : 4 * tile;
    // Past the last column, that one is read again.
    const T* b[4];
    for (int c = 0; c < 4; ++c) {
      b[c] = static_cast<const T*>(s.b) + lesser(column + c * apart, s.columns - 1) * s.b_pitch;
    }
    for_each_row_tile(s.rows, [&](int64_t row, auto count) __attribute__((always_inline)) {
      dot_tile<Step, decltype(count)::value>(s, row, column, apart, b);
    });
  }
}

// kRows rows by kVectors vectors of results, for b whose rows are contiguous.
template <int kRows, int kVectors, class T, class Width>
ANYDEVICE_INLINE void scaled_rows_tile(const Strip<Compute<T>>& s, int64_t row, int64_t column,
                                       Width width) {
  using C = Compute<T>;
  const C* a = s.a + row * s.a_pitch;
  const T* b = static_cast<const T*>(s.b) + column;
  Vec<C> sums[kRows][kVectors] = {};
  for (int64_t step = 0; step < s.depth; ++step, b += s.b_pitch) {
    Vec<C> left[kRows];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) left[r] = splat<Vec<C>>(load_one(a + r * s.a_pitch + step));
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      if (v * kLanes<C> * sizeof(T) % kCacheLine == 0)
        __builtin_prefetch(reinterpret_cast<const char*>(b + v * kLanes<C>) + s.ahead);
      const Vec<C> right = in_register(load(b + v * kLanes<C>, width));
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) sums[r][v] = mul_add(left[r], right, sums[r][v]);
    }
  }
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    C* to = s.c + (row + i / kVectors) * s.c_pitch + column + i % kVectors * kLanes<C>;
    const Vec<C> sum = sums[i / kVectors][i % kVectors];
    store(to, s.add ? load(to, width) + sum : sum, width);
  }
}

template <class T>
__attribute__((noinline)) void add_scaled_rows(const Strip<Compute<T>>& strip) {
  const auto s = strip;
  constexpr int64_t kStep = kLanes<Compute<T>>;
  for_each_row_tile(s.rows, [&](int64_t row, auto count) __attribute__((always_inline)) {
    constexpr int kRows = decltype(count)::value;
    int64_t column = 0;
    for (; column + 4 * kStep <= s.columns; column += 4 * kStep) {
      scaled_rows_tile<kRows, 4, T>(s, row, column, Whole{});
    }
    if (column + 2 * kStep <= s.columns) {
      scaled_rows_tile<kRows, 2, T>(s, row, column, Whole{});
      column += 2 * kStep;
    }
    for (; column < s.columns; column += kStep) {
      scaled_rows_tile<kRows, 1, T>(s, row, column, Part{lesser(kStep, s.columns - column)});
    }
  });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
