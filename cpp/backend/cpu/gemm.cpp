#include "backend/cpu/gemm.h"

#include "backend/cpu/gemm_loops.h"
#include "backend/cpu/tile.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

struct MultiplyAdd {
  template <class V>
  ANYDEVICE_INLINE static V add(V a, V b, V sum) {
    return mul_add(a, b, sum);
  }
};

Tile tile_of(const Matrix& matrix) {
  return {matrix.data, matrix.stride.row, matrix.stride.column};
}

template <class To, class From>
ANYDEVICE_INLINE void convert_rows(To* to, int64_t to_pitch, const From* from, int64_t from_pitch,
                                   int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    for_each_vector<Compute<To>>(columns, [=](int64_t i, auto width) {
      store(to + row * to_pitch + i, load(from + row * from_pitch + i, width), width);
    });
  }
}

template <class T>
void widen_as(Compute<T>* to, int64_t pitch, const Matrix& from, int64_t rows, int64_t columns) {
  if (from.stride.column == 1) {
    convert_rows(to, pitch, static_cast<const T*>(from.data), from.stride.row, rows, columns);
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
        convert_rows(to + row * pitch + column, pitch, dense, width, height, width);
      }
    }
  }
}

template <class T>
void narrow_as(const Matrix& to, Compute<T>* from, int64_t pitch, int64_t rows, int64_t columns) {
  if (to.stride.column == 1) {
    return convert_rows(static_cast<T*>(to.data), to.stride.row, from, pitch, rows, columns);
  }
  if constexpr (kIsHalf<T>) {
    // Each row shrinks into its own first half.
    convert_rows(reinterpret_cast<T*>(from), 2 * pitch, from, pitch, rows, columns);
    pitch *= 2;
  }
  copy_tile(tile_of(to), {from, pitch, 1}, rows, columns, sizeof(T));
}

template <class T>
void pack_as(Compute<T>* panels, const Matrix& b, int64_t depth, int64_t columns) {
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
          const T* from = static_cast<const T*>(b.data) + step * b.stride.row + first;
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
    widen_as<T>(panel, kWidth, b.from(0, column), depth, lesser(kWidth, columns - column));
  }
}

}  // namespace

template <class C>
void widen_rows(C* to, int64_t pitch, const Matrix& from, int64_t rows, int64_t columns) {
  with_stored<C>(from.dtype, [&](auto tag) {
    widen_as<typename decltype(tag)::type>(to, pitch, from, rows, columns);
  });
}

template <class C>
void narrow_rows(const Matrix& to, C* from, int64_t pitch, int64_t rows, int64_t columns) {
  with_stored<C>(to.dtype, [&](auto tag) {
    narrow_as<typename decltype(tag)::type>(to, from, pitch, rows, columns);
  });
}

template <class C>
void pack_panels(C* panels, const Matrix& b, int64_t depth, int64_t columns) {
  with_stored<C>(
      b.dtype, [&](auto tag) { pack_as<typename decltype(tag)::type>(panels, b, depth, columns); });
}

template <class C>
void multiply_strip(const Strip<C>& strip) {
  multiply_by_panels<MultiplyAdd>(strip);
}

template <class C>
void multiply_by_columns(const Strip<C>& strip, DType dtype) {
  with_stored<C>(dtype,
                 [&](auto tag) { dot_columns<MultiplyAdd, typename decltype(tag)::type>(strip); });
}

template <class C>
void multiply_by_rows(const Strip<C>& strip, DType dtype) {
  const auto add = [dtype](const Strip<C>& part) {
    with_stored<C>(dtype, [&](auto tag) { add_scaled_rows<typename decltype(tag)::type>(part); });
  };
  if (magnitude(strip.b_pitch) <= 512 / itemsize_of(dtype)) return add(strip);
  // Long rows are taken a few at a time, so that each is read in order. That changes the order of
  // additions, so it must not depend on the strip's width, which the number of threads sets.
  constexpr int64_t kMost = 8;
  Strip<C> part = strip;
  for (int64_t step = 0; step < strip.depth; step += kMost, part.add = true) {
    part.a = strip.a + step;
    part.b = static_cast<const char*>(strip.b) + step * strip.b_pitch * itemsize_of(dtype);
    part.depth = lesser(kMost, strip.depth - step);
    add(part);
  }
}

// NOLINTBEGIN(bugprone-macro-parentheses): C is a type
#define ANYDEVICE_INSTANTIATE(C)                                           \
  template void widen_rows(C*, int64_t, const Matrix&, int64_t, int64_t);  \
  template void narrow_rows(const Matrix&, C*, int64_t, int64_t, int64_t); \
  template void pack_panels(C*, const Matrix&, int64_t, int64_t);          \
  template void multiply_strip(const Strip<C>&);                           \
  template void multiply_by_columns(const Strip<C>&, DType);               \
  template void multiply_by_rows(const Strip<C>&, DType);
// NOLINTEND(bugprone-macro-parentheses)
ANYDEVICE_INSTANTIATE(float)
ANYDEVICE_INSTANTIATE(double)

}  // namespace anydevice::cpu::ANYDEVICE_ISA
