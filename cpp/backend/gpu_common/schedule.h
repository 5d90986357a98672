// Plans the launches of GPU kernels, for any GPU back end, from a call and the device's limits.
#pragma once

#include "ops/loops.h"
#include "backend/gpu_common/work.h"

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
struct Planned {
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
Planned<Map> plan_map(const Call& call, const Limits& limits, int pack);

Planned<Reduce> plan_reduce(const Call& call, const Limits& limits);
// The part of that which depends on the loops alone: everything but `reduction` and `packed`. It is
// for a back end that divides a call further, or whose packs have other sizes.
Planned<Reduce> divide_reduction(const ReducePlan& loops, const Limits& limits, int pack_along,
                                 int pack_across);
// The second launch of a reduction that has several parts.
Planned<Reduce> plan_merge_of_parts(Reduce first, const Limits& limits);

Planned<Rows> plan_rows(const Call& call, const Limits& limits);
// Likewise, the `width` of that.
int row_team_width(const RowPlan& loops, const Limits& limits, int pack);

Planned<Scan> plan_scan(const RowPlan& loops, const Limits& limits);

Planned<Take> plan_take(const Call& call, const Limits& limits);

// Whether a product is a matrix times a few vectors, all contiguous along the inner axis. Each of
// its results is then best computed as one dot product, rather than in tiles.
bool suits_dot_products(const MatmulPlan& plan);

}  // namespace anydevice::gpu
