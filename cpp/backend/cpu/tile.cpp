#include "backend/cpu/tile.h"

#include "backend/cpu/simd.h"
#include "ops/call.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// The tile holds elements of some other type of T's size, so they are moved as bytes.
template <class T>
ANYDEVICE_INLINE void copy_strided(T* to, int64_t to_stride, const T* from, int64_t from_stride,
                                   int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) write(to + i * to_stride, read<T>(from + i * from_stride));
}

template <class T>
void copy_row(T* __restrict to, int64_t to_stride, const T* __restrict from, int64_t from_stride,
              int64_t count) {
  if (to_stride != 1) return copy_strided(to, to_stride, from, from_stride, count);
  // The compiler vectorises each constant stride.
  switch (from_stride) {
    case 1:
      return static_cast<void>(
          std::memcpy(static_cast<void*>(to), static_cast<const void*>(from), count * sizeof(T)));
    case 0:
      return copy_strided(to, 1, from, 0, count);
    case -1:
      return copy_strided(to, 1, from, -1, count);
    case 2:
      return copy_strided(to, 1, from, 2, count);
    default:
      return copy_strided(to, 1, from, from_stride, count);
  }
}

template <class T>
inline constexpr int64_t kBlockRows = 16 / sizeof(T);
template <class T>
inline constexpr int64_t kBlockColumns = kPairBytes / sizeof(T);

template <class T>
ANYDEVICE_INLINE void transpose_block(T* to, int64_t to_stride, const T* from,
                                      int64_t from_stride) {
  constexpr int64_t kRows = kBlockRows<T>;
  using V = Vec<T, kBlockColumns<T>>;
  V lines[kRows];
#pragma GCC unroll 16
  for (int64_t i = 0; i < kRows; ++i) {
    lines[i] = read_pair(from + i * from_stride, from + (i + kRows) * from_stride);
  }
  // Zipping line i with line i + kRows / 2, log2(kRows) times over, transposes each 16-byte square.
#pragma GCC unroll 4
  for (int64_t round = 1; round < kRows; round *= 2) {
    V zipped[kRows];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kRows / 2; ++i) {
      zipped[2 * i] = zip<0>(lines[i], lines[i + kRows / 2]);
      zipped[2 * i + 1] = zip<1>(lines[i], lines[i + kRows / 2]);
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kRows; ++i) lines[i] = zipped[i];
  }
#pragma GCC unroll 16
  for (int64_t i = 0; i < kRows; ++i) write(to + i * to_stride, lines[i]);
}

// to[row * to_stride + column] = from[column * from_stride + row], for at least one whole block.
// The last block along each side overlaps the one before it.
template <class T>
void transpose(T* to, int64_t to_stride, const T* from, int64_t from_stride, int64_t rows,
               int64_t columns) {
  constexpr int64_t kLine = kCacheLine / sizeof(T);
  // One cache line of each side at a time, since strides of a power of two share few cache sets.
  for (int64_t first_row = 0; first_row < rows; first_row += kLine) {
    const int64_t end_row = lesser(rows, first_row + kLine);
    for (int64_t next_column = 0; next_column < columns; next_column += kBlockColumns<T>) {
      const int64_t column = lesser(next_column, columns - kBlockColumns<T>);
      for (int64_t next_row = first_row; next_row < end_row; next_row += kBlockRows<T>) {
        const int64_t row = lesser(next_row, rows - kBlockRows<T>);
        transpose_block(to + row * to_stride + column, to_stride, from + column * from_stride + row,
                        from_stride);
      }
    }
  }
}

template <class T>
void copy_tile_of(Tile to, Tile from, int64_t rows, int64_t columns) {
  auto* target = static_cast<T*>(to.data);
  const auto* source = static_cast<const T*>(from.data);
  if (to.column_stride == 1 && from.row_stride == 1 && rows >= kBlockRows<T> &&
      columns >= kBlockColumns<T>) {
    transpose(target, to.row_stride, source, from.column_stride, rows, columns);
  } else if (to.row_stride == 1 && from.column_stride == 1 && columns >= kBlockRows<T> &&
             rows >= kBlockColumns<T>) {
    transpose(target, to.column_stride, source, from.row_stride, columns, rows);
  } else if (columns < 8 && rows > columns) {
    for (int64_t column = 0; column < columns; ++column) {
      copy_row(target + column * to.column_stride, to.row_stride,
               source + column * from.column_stride, from.row_stride, rows);
    }
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      copy_row(target + row * to.row_stride, to.column_stride, source + row * from.row_stride,
               from.column_stride, columns);
    }
  }
}

}  // namespace

void copy_tile(Tile to, Tile from, int64_t rows, int64_t columns, int itemsize) {
  with_bits(itemsize,
            [&](auto tag) { copy_tile_of<typename decltype(tag)::type>(to, from, rows, columns); });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
