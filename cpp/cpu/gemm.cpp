#include "cpu/gemm.h"

#include "cpu/tile.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

template <class T>
Tile tile_of(Matrix<T> matrix) {
  return {matrix.data, matrix.stride.row, matrix.stride.column};
}

template <class To, class From>
ANYDEVICE_INLINE void convert_row(To* to, const From* from, int64_t count) {
  for_each_vector<Compute<To>>(
      count, [=](int64_t i, auto width) { store(to + i, load(from + i, width), width); });
}

// The loop that nearly all of a product's time is spent in.
template <class C, int kRows>
ANYDEVICE_INLINE void multiply_panel(C* c, int64_t c_pitch, const C* a, int64_t a_pitch,
                                     const C* panel, int64_t depth, bool add,
                                     const C* wanted_next) {
  using V = Vec<C>;
  V sums[kRows][kPanelVectors] = {};
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    __builtin_prefetch(c + row * c_pitch + kPanelColumns<C> - 1, 1);
  }
  const auto take_step = [&](int64_t step) __attribute__((always_inline)) {
    V b[kPanelVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kPanelVectors; ++v) {
      b[v] = load(panel + step * kPanelColumns<C> + v * kLanes<C>);
    }
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const V value = splat<V>(load_one(a + row * a_pitch + step));
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v) sums[row][v] = mul_add(value, b[v], sums[row][v]);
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
    for (int v = 0; v < kPanelVectors; ++v) {
      C* to = c + row * c_pitch + v * kLanes<C>;
      store(to, add ? load(to) + sums[row][v] : sums[row][v]);
    }
  }
}

template <class C, int kRows>
__attribute__((noinline)) void multiply_panels(Strip<C> s) {
  for (int64_t column = 0; column < s.columns; column += kPanelColumns<C>) {
    // With few panels, the time would go to waiting for the next strip of a layer's weights. Any
    // sooner than the last panel, that strip could push this one out of the cache.
    const bool last = column + kPanelColumns<C> >= s.columns;
    multiply_panel<C, kRows>(s.c + column, s.c_pitch, s.a, s.a_pitch, s.panels + column * s.depth,
                             s.depth, s.add, last ? s.a + kRows * s.a_pitch : s.a);
  }
}

template <class C, int kRows = kStripRows>
ANYDEVICE_INLINE void multiply_whole_panels(const Strip<C>& strip) {
  if constexpr (kRows > 1) {
    if (strip.rows < kRows) return multiply_whole_panels<C, kRows - 1>(strip);
  }
  multiply_panels<C, kRows>(strip);
}

// For b whose columns are contiguous: dot products, kColumns of them at a time.
template <class T, int kRows, int kColumns>
ANYDEVICE_INLINE void dot_columns(Compute<T>* c, int64_t c_pitch, const Compute<T>* a,
                                  int64_t a_pitch, Matrix<T> b, int64_t depth) {
  using C = Compute<T>;
  Vec<C> sums[kRows][kColumns] = {};
  for_each_vector<C>(depth, [&](int64_t i, auto width) __attribute__((always_inline)) {
#pragma GCC unroll 8
    for (int column = 0; column < kColumns; ++column) {
      const Vec<C> x = load(b.data + column * b.stride.column + i, width);
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) {
        sums[row][column] = mul_add(x, load(a + row * a_pitch + i), sums[row][column]);
      }
    }
  });
#pragma GCC unroll 4
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 8
    for (int column = 0; column < kColumns; ++column) {
      c[row * c_pitch + column] += fold_sum(sums[row][column]);
    }
  }
}

// For b whose rows are contiguous: adds kSteps of them to c, each times a value of a.
template <class T, int kRows, int kSteps>
ANYDEVICE_INLINE void add_scaled_rows(Compute<T>* c, int64_t c_pitch, const Compute<T>* a,
                                      int64_t a_pitch, Matrix<T> b, int64_t columns) {
  using V = Vec<Compute<T>>;
  V scales[kRows][kSteps];
  for (int row = 0; row < kRows; ++row) {
    for (int step = 0; step < kSteps; ++step) scales[row][step] = splat<V>(a[row * a_pitch + step]);
  }
  for_each_vector<Compute<T>>(columns, [&](int64_t i, auto width) __attribute__((always_inline)) {
    V sums[kRows];
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) sums[row] = load(c + row * c_pitch + i);
#pragma GCC unroll 8
    for (int step = 0; step < kSteps; ++step) {
      const V x = load(b.data + step * b.stride.row + i, width);
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) sums[row] = mul_add(x, scales[row][step], sums[row]);
    }
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) store(c + row * c_pitch + i, sums[row]);
  });
}

template <class T, int kRows>
void multiply_rows(Compute<T>* c, int64_t c_pitch, const Compute<T>* a, int64_t a_pitch,
                   Matrix<T> b, int64_t columns, int64_t depth) {
  constexpr int kTogether = 4;
  if (b.stride.row == 1) {
    int64_t column = 0;
    for (; column + kTogether <= columns; column += kTogether) {
      dot_columns<T, kRows, kTogether>(c + column, c_pitch, a, a_pitch, b.from(0, column), depth);
    }
    for (; column < columns; ++column) {
      dot_columns<T, kRows, 1>(c + column, c_pitch, a, a_pitch, b.from(0, column), depth);
    }
    return;
  }
  int64_t step = 0;
  for (; step + kTogether <= depth; step += kTogether) {
    add_scaled_rows<T, kRows, kTogether>(c, c_pitch, a + step, a_pitch, b.from(step, 0), columns);
  }
  for (; step < depth; ++step) {
    add_scaled_rows<T, kRows, 1>(c, c_pitch, a + step, a_pitch, b.from(step, 0), columns);
  }
}

}  // namespace

template <class T>
void widen_rows(Compute<T>* to, int64_t pitch, Matrix<T> from, int64_t rows, int64_t columns) {
  if (from.stride.column == 1) {
    for (int64_t row = 0; row < rows; ++row)
      convert_row(to + row * pitch, from.at(row, 0), columns);
  } else if constexpr (!kIsHalf<T>) {
    copy_tile({to, pitch, 1}, tile_of(from), rows, columns, sizeof(T));
  } else {
    constexpr int64_t kSide = 64;
    T dense[kSide * kSide];
    for (int64_t row = 0; row < rows; row += kSide) {
      for (int64_t column = 0; column < columns; column += kSide) {
        const int64_t height = lesser(kSide, rows - row);
        const int64_t width = lesser(kSide, columns - column);
        copy_tile({dense, width, 1}, tile_of(from.from(row, column)), height, width, sizeof(T));
        widen_rows<T>(to + row * pitch + column, pitch, {dense, {width, 1}}, height, width);
      }
    }
  }
}

template <class T>
void narrow_rows(Matrix<T> to, Compute<T>* from, int64_t pitch, int64_t rows, int64_t columns) {
  if (to.stride.column == 1) {
    for (int64_t row = 0; row < rows; ++row)
      convert_row(to.at(row, 0), from + row * pitch, columns);
    return;
  }
  if constexpr (kIsHalf<T>) {
    // Each row shrinks into its own first half.
    for (int64_t row = 0; row < rows; ++row) {
      convert_row(reinterpret_cast<T*>(from + row * pitch), from + row * pitch, columns);
    }
    pitch *= 2;
  }
  copy_tile(tile_of(to), {from, pitch, 1}, rows, columns, sizeof(T));
}

template <class T>
void pack_panels(Compute<T>* panels, Matrix<T> b, int64_t depth, int64_t columns) {
  using C = Compute<T>;
  constexpr int64_t kWidth = kPanelColumns<C>;
  int64_t column = 0;
  if (b.stride.column == 1) {
    // A few rows at a time: b is read nearly in order, and the panels, which often share cache
    // sets, are written in runs.
    constexpr int64_t kRows = 8;
    column = columns - columns % kWidth;
    for (int64_t top = 0; top < depth; top += kRows) {
      for (int64_t first = 0; first < column; first += kWidth) {
        for (int64_t step = top; step < lesser(depth, top + kRows); ++step) {
          const T* from = b.data + step * b.stride.row + first;
          __builtin_prefetch(from + kRows * b.stride.row);
#pragma GCC unroll 4
          for (int64_t i = 0; i < kWidth; i += kLanes<C>)
            store(panels + first * depth + step * kWidth + i, load(from + i));
        }
      }
    }
  }
  for (; column < columns; column += kWidth) {
    C* panel = panels + column * depth;
    if (columns - column < kWidth) std::memset(panel, 0, depth * kWidth * sizeof(C));
    widen_rows(panel, kWidth, b.from(0, column), depth, lesser(kWidth, columns - column));
  }
}

template <class C>
void multiply_strip(const Strip<C>& strip) {
  constexpr int64_t kWidth = kPanelColumns<C>;
  const int64_t rest = strip.columns % kWidth;
  Strip<C> part = strip;
  part.columns -= rest;
  multiply_whole_panels(part);
  if (rest == 0) return;

  alignas(kCacheLine) C last[kStripRows * kWidth];
  C* c = strip.c + part.columns;
  multiply_whole_panels<C>({last, kWidth, strip.a, strip.a_pitch,
                            strip.panels + part.columns * strip.depth, strip.rows, kWidth,
                            strip.depth, false});
  for (int64_t row = 0; row < strip.rows; ++row, c += strip.c_pitch) {
    for_each_vector<C>(rest, [&](int64_t i, auto width) {
      const Vec<C> sum = load(last + row * kWidth + i);
      store(c + i, strip.add ? load(c + i, width) + sum : sum, width);
    });
  }
}

template <class T>
void multiply_few_rows(Compute<T>* c, int64_t c_pitch, const Compute<T>* a, int64_t a_pitch,
                       Matrix<T> b, int64_t rows, int64_t columns, int64_t depth) {
  static_assert(kFewRows == 3);
  constexpr decltype(&multiply_rows<T, 1>) kByRows[] = {multiply_rows<T, 1>, multiply_rows<T, 2>,
                                                        multiply_rows<T, 3>};
  kByRows[rows - 1](c, c_pitch, a, a_pitch, b, columns, depth);
}

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type
#define ANYDEVICE_INSTANTIATE(T)                                                               \
  template void widen_rows(Compute<T>*, int64_t, Matrix<T>, int64_t, int64_t);                 \
  template void narrow_rows(Matrix<T>, Compute<T>*, int64_t, int64_t, int64_t);                \
  template void pack_panels(Compute<T>*, Matrix<T>, int64_t, int64_t);                         \
  template void multiply_few_rows(Compute<T>*, int64_t, const Compute<T>*, int64_t, Matrix<T>, \
                                  int64_t, int64_t, int64_t);
// NOLINTEND(bugprone-macro-parentheses)
ANYDEVICE_INSTANTIATE(Float16)
ANYDEVICE_INSTANTIATE(BFloat16)
ANYDEVICE_INSTANTIATE(float)
ANYDEVICE_INSTANTIATE(double)
template void multiply_strip(const Strip<float>&);
template void multiply_strip(const Strip<double>&);

}  // namespace anydevice::cpu::ANYDEVICE_ISA
