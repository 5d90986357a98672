// `take` and `put`; see kernels/take.wgsl.

#include "backend/wgpu/ops.h"

namespace anydevice::wgpu {
namespace {

constexpr Shader kTakeShader{"take", {"out", "x", "indices"}, 1, "take"};
constexpr Shader kPutShader{"put", {"out", "x", "indices"}, 1, "take"};

struct TakeOptions {
  uint64_t axis_size;
  uint64_t first_position;
  uint32_t items;
  uint32_t repeats;
};

void move_slices(Launcher& launcher, const Indexing& call) {
  const TakeLoops loops = loops_of(call);
  const DType dtype = moved_as(call.indexed.dtype());
  Space space{{Location::of(call.slices), dtype},
              {Location::of(call.indexed), dtype},
              Operand::of(call.indices)};
  space.add(loops.inner);
  space.add(loops.indices);
  if (loops.outer.depth > 0) space.add(loops.outer);
  const int axis = space.depth;
  space.add(Level{loops.axis_size, {0, loops.axis_stride}});

  // A shader's output is its first operand.
  const bool is_put = call.op == Op::Put;
  if (is_put) space.swap_operands(0, 1);

  // First the slices are divided, and then as much of the axis as one binding cannot reach.
  const auto choose = [&](const Space& piece) {
    if (piece.count(0, axis) > launcher.most_elements) return piece.outermost_level(0, axis);
    return launcher.can_have(piece, is_put ? 0 : 1) ? -1 : axis;
  };
  split(space, choose, [&](const Space& piece) {
    const int64_t packs = ceil_div(piece.levels[0].size, 4) * piece.count(1, axis);
    const TakeOptions options{static_cast<uint64_t>(loops.axis_size),
                              static_cast<uint64_t>(piece.levels[axis].first),
                              static_cast<uint32_t>(packs), loops.axis_stride == 0 ? 1U : 0U};
    launcher.run(is_put ? kPutShader : kTakeShader, piece, options, groups_for(packs),
                 piece.count(0, axis) * kWorkPerElement);
  });
}

}  // namespace

void compute(Launcher& launcher, const TakeCall& call) { move_slices(launcher, indexing(call)); }

void compute(Launcher& launcher, const PutCall& call) { move_slices(launcher, indexing(call)); }

}  // namespace anydevice::wgpu
