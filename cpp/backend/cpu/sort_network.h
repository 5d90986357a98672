// Sorts a vector's worth of rows at once, each in a lane of its own, by a bitonic network.
#pragma once

#include "backend/cpu/simd.h"
#include "backend/cpu/tile.h"
#include "ops/sort_key.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

using SortKeys = Vec<int32_t>;

// The vectors that sort_side_by_side() needs for rows of this length: a power of two.
ANYDEVICE_INLINE int64_t network_size(int64_t length) {
  return length <= 2 ? 2 : int64_t{2} << (63 - __builtin_clzll(length - 1));
}

// For up to kLanes rows of 4-byte values, which are the columns of both tiles. It is not stable, so
// it returns false and writes nothing if a row has a NaN or a -0, which tie with other bits.
bool sort_side_by_side(Tile out, Tile in, int64_t length, int64_t rows, SortOrder order,
                       SortKeys* room);

}  // namespace anydevice::cpu::ANYDEVICE_ISA
