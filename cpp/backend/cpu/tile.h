// Moves a rectangle of elements between two layouts. Kernels handle strided data by gathering it
// into a small dense tile, so each needs only a contiguous loop.
#pragma once

#include <cstdint>

namespace anydevice::cpu::ANYDEVICE_ISA {

// Strides are in elements.
struct Tile {
  void* data;
  int64_t row_stride;
  int64_t column_stride;
};

void copy_tile(Tile to, Tile from, int64_t rows, int64_t columns, int itemsize);

}  // namespace anydevice::cpu::ANYDEVICE_ISA
