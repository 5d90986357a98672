// `take` and `put`; see kernels/take.wgsl.

#include "backend/wgpu/launch.h"
#include "backend/wgpu/ops.h"

namespace anydevice::wgpu {
namespace {

struct TakeOptions {
  uint64_t axis_size;
  uint64_t first_position;
  uint32_t items;
  uint32_t repeats = 0;
};

// This waits for the device.
template <class T>
T read_back(const Launcher& launcher, Location from) {
  T value{};
  ask(download, launcher.gpu, reinterpret_cast<uint8_t*>(&value), from.buffer, from.offset,
      sizeof value);
  return value;
}

void check_indices(Launcher& launcher, const TakePlan& plan) {
  const Call& call = launcher.call;
  const Operand result = Scratch().get(call, 1, DType::Int32);
  Space space{result, Operand::of(call.inputs[1])};
  space.add(plan.indices);
  for (int index = 0; index < space.depth; ++index) {
    space.levels[index] = {space.levels[index].size, {0, space.levels[index].stride[2]}};
  }
  const auto choose = [&](const Space& piece) {
    return piece.count() <= launcher.most_elements ? -1 : piece.outermost_level(0, piece.depth);
  };
  split(space, choose, [&](const Space& piece) {
    const TakeOptions options{static_cast<uint64_t>(plan.axis_size), 0,
                              static_cast<uint32_t>(piece.count())};
    ask(clear, launcher.gpu, result.start.buffer);
    launcher.run(Shader::CheckIndices, piece, options, groups_for(piece.count()),
                 piece.count() * kWorkPerElement);
    const auto found = read_back<uint32_t>(launcher, result.start);
    if (found == 0) return;
    Location bad = piece.operands[1].start;
    bad.offset += piece.loop(0, piece.depth).at(~found).of[1] * call.inputs[1].itemsize();
    fail_bad_index(call.inputs[1].dtype() == DType::Int32 ? read_back<int32_t>(launcher, bad)
                                                          : read_back<int64_t>(launcher, bad),
                   call);
  });
}

}  // namespace

void take(const Call& call) {
  const TakePlan plan = plan_take(call);
  Launcher launcher(call);
  if (!call.options.indices_checked) check_indices(launcher, plan);

  const DType dtype = moved_as(call.inputs[0].dtype());
  Space space{{Location::of(call.slices()), dtype},
              {Location::of(call.indexed()), dtype},
              Operand::of(call.inputs[1])};
  space.add(plan.inner);
  space.add(plan.indices);
  if (plan.outer.depth > 0) space.add(plan.outer);
  const int axis = space.depth;
  space.add(Level{plan.axis_size, {0, plan.axis_stride}});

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
    const TakeOptions options{static_cast<uint64_t>(plan.axis_size),
                              static_cast<uint64_t>(piece.levels[axis].first),
                              static_cast<uint32_t>(packs), plan.axis_stride == 0 ? 1U : 0U};
    launcher.run(is_put ? Shader::Put : Shader::Take, piece, options, groups_for(packs),
                 piece.count(0, axis) * kWorkPerElement);
  });
}

void put(const Call& call) { take(call); }

}  // namespace anydevice::wgpu
