#include "backend/gpu_common/schedule.h"

namespace anydevice::gpu {
namespace {

// The same loop, in which kernels can read level 0 even if there are no levels.
Loop with_innermost(Loop loop) {
  loop.levels[0] = loop.level(0);
  return loop;
}

// Whether every step of `loop` from level `first` outward moves `operand` by whole packs.
bool steps_by_packs(const Loop& loop, int first, int operand, int pack) {
  for (int index = first; index < loop.depth; ++index) {
    if (loop.levels[index].stride[operand] % pack != 0) return false;
  }
  return true;
}

// Whether one wide access can move the first `pack` elements of `view`, which are `stride` apart.
// The later packs are aligned too if steps_by_packs() holds for every outer loop.
bool starts_packed(const TensorView& view, int pack, int64_t stride) {
  return stride == 1 && Location::of(view).offset % lesser(kPackBytes, pack * view.itemsize()) == 0;
}

// The team's width for about `wanted` threads, in blocks of the usual size.
int team_width(const Limits& limits, int64_t wanted) {
  const int64_t width = next_power_of_two(wanted);
  return width >= limits.threads ? limits.threads
                                 : static_cast<int>(lesser<int64_t>(width, limits.subgroup));
}

// Into how many parts to split a reduction in which `threads` threads would each take `steps`.
int64_t choose_parts(const Limits& limits, int64_t threads, int64_t steps) {
  // Fewer steps are not worth a part of their own.
  constexpr int64_t kFewestSteps = 16;
  // A float sum of more steps starts to lose digits.
  constexpr int64_t kMostSteps = 256;
  const int64_t to_fill = lesser(ceil_div(2 * limits.busy_threads, threads), steps / kFewestSteps);
  return greater<int64_t>(1, greater(to_fill, ceil_div(steps, kMostSteps)));
}

Schedule<Reduce> schedule_across(Reduce work, const Limits& limits, int pack) {
  const Loop::Level line = work.kept.levels[0];
  // Short reductions leave a tall block's lower rows idle, so those get a wide one.
  const int64_t height = next_power_of_two(ceil_div(work.length, 4));
  const int64_t widest = greater<int64_t>(limits.subgroup, limits.threads / height);
  work.width = static_cast<int>(lesser(widest, next_power_of_two(ceil_div(line.size, pack))));
  const int64_t tiles = work.kept.count(1) * ceil_div(line.size, pack * work.width);
  const int64_t steps = ceil_div(work.length, limits.threads / work.width);
  work.parts = choose_parts(limits, tiles * limits.threads, steps);
  return {work, grid_for(limits, tiles * work.parts, limits.threads, limits.threads)};
}

Schedule<Reduce> schedule_along(Reduce work, const Limits& limits, int pack) {
  const Loop::Level run = work.reduced.levels[0];
  const int64_t packs = ceil_div(run.size, pack) * work.reduced.count(1);
  work.width = team_width(limits, ceil_div(packs, 4));
  work.parts = choose_parts(limits, work.outputs * work.width, ceil_div(packs, work.width));
  return {work, grid_for(limits, work.outputs * work.parts, work.width, limits.threads)};
}

}  // namespace

Grid grid_for(const Limits& limits, int64_t items, int width, int threads) {
  // Many times what runs at once, so that the last blocks to finish are a small share.
  const int64_t useful = lesser(limits.blocks, ceil_div(limits.busy_threads, 16));
  return {lesser(useful, ceil_div(items, threads / width)), threads};
}

Schedule<Map> schedule_map(const Elementwise& call, const Limits& limits, int pack) {
  const TensorView& out = call.out;
  Map work{};
  work.loop = with_innermost(loop_of(call));
  const Loop::Level row = work.loop.levels[0];
  for (int operand = 0; operand <= call.input_count; ++operand) {
    const TensorView& view = operand == 0 ? out : *call.inputs[operand - 1];
    work.packed[operand] = starts_packed(view, pack, row.stride[operand]) &&
                           steps_by_packs(work.loop, 1, operand, pack);
    work.is_scalar[operand] = Scalar::is(view);
    if (work.is_scalar[operand]) work.scalar[operand] = Scalar::bits_of(view);
  }
  work.packs_per_row = ceil_div(row.size, pack);
  work.packs = work.packs_per_row * work.loop.count(1);
  return {work, grid_for(limits, work.packs, 1, limits.threads)};
}

Schedule<Reduce> divide_reduction(const ReduceLoops& loops, const Limits& limits, int pack_along,
                                  int pack_across) {
  Reduce work{};
  work.kept = with_innermost(loops.kept);
  work.reduced = with_innermost(loops.reduced);
  work.outputs = work.kept.count();
  work.length = work.reduced.count();
  const Loop::Level line = work.kept.levels[0];
  // Neighbouring threads should read neighbouring addresses.
  work.across =
      line.size >= 8 && magnitude(line.stride[1]) < magnitude(work.reduced.levels[0].stride[1]);
  return work.across ? schedule_across(work, limits, pack_across)
                     : schedule_along(work, limits, pack_along);
}

Schedule<Reduce> schedule_reduce(const ReduceCall& call, const Limits& limits) {
  const TensorView& x = call.x;
  const int pack_along = is_float(x.dtype()) ? kPackBytes / x.itemsize() : kMixedPack;
  const int pack_across = is_float(x.dtype()) ? across_pack(x.itemsize()) : kMixedPack;
  auto schedule = divide_reduction(loops_of(call), limits, pack_along, pack_across);
  Reduce& work = schedule.work;
  const int pack = work.across ? pack_across : pack_along;
  const Loop& with_packs = work.across ? work.kept : work.reduced;
  const Loop& other = work.across ? work.reduced : work.kept;
  work.packed = starts_packed(x, pack, with_packs.levels[0].stride[1]) &&
                steps_by_packs(with_packs, 1, 1, pack) && steps_by_packs(other, 0, 1, pack);
  work.reduction = reduction_of(call.op);
  return schedule;
}

Schedule<Reduce> schedule_merge_of_parts(Reduce first, const Limits& limits) {
  first.width = team_width(limits, first.parts > limits.threads
                                       ? first.parts
                                       : lesser<int64_t>(first.parts, limits.subgroup));
  return {first, grid_for(limits, first.outputs, first.width, limits.threads)};
}

int row_team_width(const RowLoops& loops, const Limits& limits, int pack) {
  const int64_t wanted = next_power_of_two(ceil_div(loops.row.size, pack * kHeldPacks));
  const auto width = static_cast<int>(lesser<int64_t>(limits.row_threads, wanted));
  // Where rows lie side by side, a subgroup reads whole cache lines only if it spans several rows.
  const bool side_by_side = loops.row.stride[1] != 1 && loops.rows.level(0).stride[1] == 1;
  return side_by_side && loops.rows.count() >= 1024 ? lesser(width, lesser(limits.subgroup, 4))
                                                    : width;
}

Schedule<Rows> schedule_rows(const RowsCall& call, const Limits& limits) {
  const RowLoops loops = loops_of(call);
  const int pack = kPackBytes / call.x.itemsize();
  const auto packed = [&](const TensorView& view, int operand) {
    return starts_packed(view, pack, loops.row.stride[operand]) &&
           steps_by_packs(loops.rows, 0, operand, pack);
  };
  Rows work{};
  work.rows = loops.rows;
  work.row = loops.row;
  work.count = work.rows.count();
  work.out_packed = packed(call.out, 0);
  work.in_packed = packed(call.x, 1);
  work.weight_packed = call.weight != nullptr && starts_packed(*call.weight, pack, 1);
  work.bias_packed = call.bias != nullptr && starts_packed(*call.bias, pack, 1);
  work.width = row_team_width(loops, limits, pack);
  const int threads =
      work.width > limits.subgroup ? work.width : greater(limits.subgroup, limits.threads / 2);
  return {work, grid_for(limits, work.count, work.width, threads)};
}

Schedule<Scan> schedule_scan(const RowLoops& loops, const Limits& limits) {
  // Few enough that a float sum keeps its digits.
  constexpr int64_t kSteps = 16;
  Scan work{loops.rows, loops.row, loops.rows.count(), 0, 0, 1};
  // Where rows lie side by side, neighbouring threads should take neighbouring rows.
  const bool side_by_side =
      work.count >= limits.subgroup &&
      magnitude(loops.rows.level(0).stride[1]) < magnitude(loops.row.stride[1]);
  const int64_t wanted = next_power_of_two(ceil_div(loops.row.size, kMixedPack));
  if (!side_by_side) work.width = static_cast<int>(lesser<int64_t>(wanted, limits.subgroup));
  work.part_length = kSteps * kMixedPack * work.width;
  work.parts = ceil_div(loops.row.size, work.part_length);
  return {work, grid_for(limits, work.count * work.parts, work.width, limits.threads)};
}

Schedule<Take> schedule_take(const Indexing& call, const Limits& limits) {
  const TakeLoops loops = loops_of(call);
  const int pack = kPackBytes / call.indexed.itemsize();
  Take work{};
  work.outer = loops.outer;
  work.indices = loops.indices;
  work.inner = with_innermost(loops.inner);
  work.count = work.indices.count();
  work.axis_size = loops.axis_size;
  work.axis_stride = loops.axis_stride;
  const auto packed = [&](const TensorView& view, int operand) {
    return starts_packed(view, pack, work.inner.levels[0].stride[operand]) &&
           steps_by_packs(work.inner, 1, operand, pack) &&
           steps_by_packs(work.indices, 0, operand, pack) &&
           steps_by_packs(work.outer, 0, operand, pack);
  };
  work.slices_packed = packed(call.slices, 0);
  work.indexed_packed = packed(call.indexed, 1) && work.axis_stride % pack == 0;
  work.packs_per_row = ceil_div(work.inner.levels[0].size, pack);
  work.packs = work.outer.count() * work.count * work.inner.count(1) * work.packs_per_row;
  return {work, grid_for(limits, work.packs, 1, limits.threads)};
}

bool suits_dot_products(const MatmulLoops& loops) {
  return lesser(loops.m, loops.n) <= 4 && loops.a.column == 1 && loops.b.row == 1;
}

}  // namespace anydevice::gpu
