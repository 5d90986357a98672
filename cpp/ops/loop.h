// A nest of loops that steps through up to four strided operands together.
#pragma once

#include "ops/scalar.h"

namespace anydevice {

// A matrix's strides, in elements.
struct Strides {
  int64_t row;
  int64_t column;
};

// The position that an index names along an axis of `size`, or the nearest if it is out of range.
ANYDEVICE_INLINE int64_t position_within(int64_t index, int64_t size) {
  return greater<int64_t>(0, lesser(size - 1, index < 0 ? index + size : index));
}

struct Loop {
  static constexpr int kOperands = 4;
  static constexpr int kMaxDepth = 16;

  // One position in each operand, in elements.
  struct Offsets {
    int64_t of[kOperands];
  };

  struct Level {
    int64_t size;
    int64_t stride[kOperands];
  };

  // Innermost first.
  Level levels[kMaxDepth];
  int depth = 0;

  // Level `index`, or a level of one step where the nest is not that deep.
  ANYDEVICE_INLINE Level level(int index) const {
    return index < depth ? levels[index] : Level{1, {}};
  }

  // The number of steps of the levels from `first` outward.
  ANYDEVICE_INLINE int64_t count(int first = 0) const {
    int64_t steps = 1;
    ANYDEVICE_KEEP_ROLLED
    for (int index = first; index < depth; ++index) steps *= levels[index].size;
    return steps;
  }

  // Where step number `step` of the levels from `first` outward lies.
  ANYDEVICE_INLINE Offsets at(int64_t step, int first = 0) const {
    Offsets offsets{};
    ANYDEVICE_KEEP_ROLLED
    for (int index = first; index < depth; ++index) {
      int64_t position = step;
      if (index + 1 < depth) {
        step /= levels[index].size;
        position -= step * levels[index].size;
      }
      for (int operand = 0; operand < kOperands; ++operand) {
        offsets.of[operand] += position * levels[index].stride[operand];
      }
    }
    return offsets;
  }
};

}  // namespace anydevice
