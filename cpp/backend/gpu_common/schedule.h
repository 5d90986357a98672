// Divides a call's work among a GPU's threads, for any GPU back end, by the device's limits.
#pragma once

#include "backend/gpu_common/work.h"
#include "ops/loops.h"

namespace anydevice::gpu {

// The first three are powers of two, each at least as large as the one before.
struct Limits {
  // The threads that run in step and can exchange values: a warp, on CUDA. 1 if there is no such.
  int subgroup;
  // The threads of a block, for most kernels.
  int threads;
  // The most threads of a block, for the kernels that give a block one row.
  int row_threads;
  // How many threads it takes to keep the device busy.
  int64_t busy_threads;
  // The most blocks of one launch.
  int64_t blocks;
};

template <class Work>
struct Schedule {
  Work work;
  Grid grid;
};

// The least power of two that is not below `value`.
constexpr int64_t next_power_of_two(int64_t value) {
  int64_t power = 1;
  while (power < value) power *= 2;
  return power;
}

// Blocks of `threads` for `items`, each of which takes `width` threads. There may be fewer blocks
// than that needs, so every kernel loops over the items that are left.
Grid grid_for(const Limits& limits, int64_t items, int width, int threads);

// `pack` is the number of elements in a pack.
Schedule<Map> schedule_map(const Elementwise& call, const Limits& limits, int pack);

Schedule<Reduce> schedule_reduce(const ReduceCall& call, const Limits& limits);
// The part of schedule_reduce() that depends on the loops alone: everything but `reduction` and
// `packed`. It is for a back end that divides a call further, or whose packs have other sizes.
Schedule<Reduce> divide_reduction(const ReduceLoops& loops, const Limits& limits, int pack_along,
                                  int pack_across);
// The second launch of a reduction that has several parts.
Schedule<Reduce> schedule_merge_of_parts(Reduce first, const Limits& limits);

Schedule<Rows> schedule_rows(const RowsCall& call, const Limits& limits);
// The `width` that schedule_rows() chooses, for a back end that divides a call further.
int row_team_width(const RowLoops& loops, const Limits& limits, int pack);

Schedule<Scan> schedule_scan(const RowLoops& loops, const Limits& limits);

Schedule<Take> schedule_take(const Indexing& call, const Limits& limits);

// Whether a product is a matrix times a few vectors, all contiguous along the inner axis. Each of
// its results is then best computed as one dot product, rather than in tiles.
bool suits_dot_products(const MatmulLoops& loops);

}  // namespace anydevice::gpu
