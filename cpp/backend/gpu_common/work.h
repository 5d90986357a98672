// How each family's work is divided among a GPU's threads. Kernels include this, and schedule.h
// fills it in. It holds no addresses, so that any GPU back end can pass it to its kernels.
//
// A thread moves a pack: a few neighbouring elements, 16 bytes of them for most kernels. An operand
// is `packed` if its innermost stride is 1 and each pack starts at a multiple of its own size, so
// that one wide access moves a whole pack. Otherwise its elements are moved one by one.
//
// A team is `width` neighbouring threads that share one row or one result. The width is a power of
// two, and a team is either within one subgroup or the whole block.
#pragma once

#include "ops/loop.h"
#include "ops/reduction.h"

namespace anydevice::gpu {

inline constexpr int kPackBytes = 16;
// The elements of a pack in a kernel that serves dtypes of several sizes.
inline constexpr int kMixedPack = 4;

// Copies, casts and elementwise ops. A thread takes a pack along the innermost level.
struct Map {
  Loop loop;
  int64_t packs_per_row;
  int64_t packs;
  bool packed[Loop::kOperands];
  // For each operand: whether it is a scalar, and then its bits.
  bool is_scalar[Loop::kOperands];
  uint64_t scalar[Loop::kOperands];
};

// Reductions. With `across`, a thread's pack spans neighbouring outputs, and `width` threads lie
// side by side. Otherwise packs lie along the reduced elements, and a team takes one output.
struct Reduce {
  Loop kept;
  Loop reduced;
  int64_t outputs;
  // The elements that go into each output.
  int64_t length;
  // If over 1, each output is first reduced to this many partial results, and a second kernel
  // merges those.
  int64_t parts;
  int width;
  Reduction reduction;
  bool across;
  bool packed;
};

// The elements of a pack that spans outputs. Each needs a running result of its own.
ANYDEVICE_INLINE constexpr int across_pack(int itemsize) { return itemsize == 8 ? 2 : 4; }

// Cumulative sums. A team takes one part of a row, in steps of one pack for each thread. If there
// are several parts, a first kernel finds each one's total. Those totals are then summed as a row
// of their own, which gives every part its starting value.
struct Scan {
  Loop rows;
  Loop::Level row;
  int64_t count;
  int64_t part_length;
  int64_t parts;
  int width;
};

// The packs of a row that each thread keeps in registers. Only longer rows are read again.
inline constexpr int kHeldPacks = 4;

// Softmax and the norms. A team takes a row.
struct Rows {
  Loop rows;
  Loop::Level row;
  int64_t count;
  int width;
  bool out_packed;
  bool in_packed;
  bool weight_packed;
  bool bias_packed;
};

// take and put. A thread takes a pack along the innermost level of a slice.
struct Take {
  Loop outer;
  Loop indices;
  Loop inner;
  // The number of indices.
  int64_t count;
  int64_t axis_size;
  int64_t axis_stride;
  int64_t packs_per_row;
  int64_t packs;
  bool slices_packed;
  bool indexed_packed;
};

}  // namespace anydevice::gpu
