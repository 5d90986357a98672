// Cumulative sums; see gpu::Scan and kernels/scan.wgsl.

#include <cinttypes>

#include "backend/wgpu/ops.h"

namespace anydevice::wgpu {
namespace {

constexpr Shader kScanShader{"scan", {"out", "totals", "x"}, 2, "team scan"};

struct ScanOptions {
  uint32_t finds_totals;
  uint32_t rows;
  uint32_t width;
  uint32_t part_length;
  uint32_t first_part;
  uint32_t all_parts;
};

constexpr int kOutput = 0;
constexpr int kInput = 1;
constexpr int kTotals = 2;

Space space_of(Operand out, Operand x, const RowLoops& loops) {
  Space space{out, x, Operand::unused(summed_in(x.dtype))};
  space.add(Level{loops.row.size, {loops.row.stride[0], loops.row.stride[1]}});
  space.add(loops.rows);
  for (int index = 1; index < space.depth; ++index) space.levels[index].stride[kTotals] = 0;
  return space;
}

// Sums along level 0 of `space`, which has few enough elements for one dispatch, or one row.
// `scratch` has a place for each level of totals.
void scan_rows(Launcher& launcher, Space space, Scratch* scratch) {  // NOLINT(misc-no-recursion)
  // The shader's teams need no subgroups, so it can have those that suit most GPUs.
  gpu::Limits limits = launcher.limits();
  limits.subgroup = 32;
  const gpu::Scan work =
      gpu::schedule_scan({space.loop(1, space.depth), space.loop(0, 1).levels[0]}, limits).work;
  const auto run = [&](bool finds_totals) {
    const auto choose = [&](const Space& piece) {
      return piece.count() <= launcher.most_elements ? -1 : 0;
    };
    split(space, choose, [&](Space piece) {
      const Level row = piece.levels[0];
      if (finds_totals) piece.operands[kOutput].start = {};
      const ScanOptions options{finds_totals ? 1U : 0U,
                                static_cast<uint32_t>(work.count),
                                static_cast<uint32_t>(work.width),
                                static_cast<uint32_t>(work.part_length),
                                static_cast<uint32_t>(row.first / work.part_length),
                                static_cast<uint32_t>(work.parts)};
      // A shader's outputs come first.
      piece.swap_operands(kInput, kTotals);
      launcher.run(kScanShader, piece, options,
                   groups_for(work.count * ceil_div(row.size, work.part_length), work.width),
                   piece.count() * kWorkPerElement);
    });
  };
  if (work.parts > 1) {
    if (work.count * work.parts > launcher.most_elements) {
      fail(ErrorKind::InvalidArgument,
           "on this device the axis can have at most %" PRId64 " elements",
           launcher.most_elements * work.part_length);
    }
    const Operand totals =
        scratch->get(launcher.context, work.count * work.parts, space.operands[kTotals].dtype);
    space.operands[kTotals] = totals;
    run(true);
    scan_rows(launcher, space_of(totals, totals, dense_row_loops(work.count, work.parts)),
              scratch + 1);
  }
  run(false);
}

}  // namespace

void compute(Launcher& launcher, const ScanCall& call) {
  const Space space = space_of(Operand::of(call.out), Operand::of(call.x), loops_of(call));
  // Each level has at most a 64th of the elements of the one before.
  Scratch scratch[12];
  const auto choose = [&](const Space& piece) {
    return piece.count() <= launcher.most_elements ? -1 : piece.widest_level(1, piece.depth);
  };
  split(space, choose, [&](const Space& piece) { scan_rows(launcher, piece, scratch); });
}

}  // namespace anydevice::wgpu
