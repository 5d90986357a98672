// top_k and the sorts; see kernels/top_k.cu.

#include "backend/cuda/launch.h"
#include "backend/cuda/ops.h"

namespace anydevice::cuda {
namespace {

// Rows are taken a few at a time where their runs would have more elements than this.
constexpr int64_t kMostInRuns = 1 << 24;

Runs runs_of(const TopKParams& p, int64_t span) {
  return {ceil_div(p.row.size, span), span, lesser(p.k, span), nullptr, nullptr};
}

// A thread searches each run of its merger, so only short ones are merged many at a time.
Runs after_merging(const TopKParams& p, const Runs& runs) {
  return runs_of(p, runs.span * (runs.length <= 256 ? 32 : 4));
}

}  // namespace

void compute(const SortCall& call) {
  const TensorView& x = call.x;
  const RowLoops loops = loops_of(call);
  const int key_bytes = greater(4, x.itemsize());
  const std::string size = std::to_string(x.itemsize());
  TopKParams p{};
  p.rows = loops.rows;
  p.row = loops.row;
  p.k = first_output(call).size(call.axis);
  p.in = x.data();
  p.values = data_of(call.values);
  p.indices = static_cast<int64_t*>(data_of(call.positions));
  p.order = sort_order(x.dtype(), !call.descending);

  const int64_t threads =
      lesser<int64_t>(kRowThreads, round_up(ceil_div(p.row.size, kSortEach), kWarp));
  const Runs first = runs_of(p, threads * kSortEach);
  p.room = static_cast<int>(gpu::next_power_of_two(first.length));

  // Each merger reads one buffer and writes the other. These are the elements that a row has there.
  int64_t needed[2] = {};
  int turn = 0;
  for (Runs runs = first; runs.count > 1; runs = after_merging(p, runs), turn ^= 1)
    needed[turn] = greater(needed[turn], runs.count * runs.length);
  const int64_t rows = p.rows.count();
  const int64_t at_once =
      first.count == 1 ? rows : lesser(rows, ceil_div(kMostInRuns, needed[0] + needed[1]));
  void* keys[2];
  int64_t* positions[2];
  for (int i = 0; i < 2; ++i) {
    keys[i] = call.context.scratch<int32_t>(at_once * needed[i] * (key_bytes / 4));
    positions[i] = call.context.scratch<int64_t>(at_once * needed[i]);
  }
  const auto write_to = [&](const Runs& runs) {
    p.from = p.to;
    p.to = {runs.count, runs.span, runs.length, keys[turn], positions[turn]};
    turn ^= 1;
  };

  for (p.first_row = 0; p.first_row < rows; p.first_row += at_once) {
    p.count = lesser(at_once, rows - p.first_row);
    turn = 0;
    write_to(first);
    Grid grid = blocks_for(call, p.count * first.count, static_cast<int>(threads));
    grid.shared_bytes = p.room * (key_bytes + 2);
    launch(call, "top_k", "make_runs_" + size, grid, p);
    while (p.to.count > 1) {
      write_to(after_merging(p, p.to));
      launch(call, "top_k", "merge_runs_" + size,
             gpu::grid_for(limits_of(call), p.count * p.from.count * p.from.length, 1, kThreads),
             p);
    }
  }
}

void compute(const TopKCall& call) { compute(as_sort(call)); }

}  // namespace anydevice::cuda
