// `rope`; see kernels/rope.wgsl.

#include "backend/wgpu/launch.h"
#include "backend/wgpu/ops.h"

namespace anydevice::wgpu {

void rope(const Call& call) {
  // The work of a pair's sine and cosine, with a copy's of one element as 1.
  constexpr int64_t kCost = 8;
  const RopePlan plan = plan_rope(call);
  Launcher launcher(call);
  Space space{Operand::of(call.outputs[0]), Operand::of(call.inputs[0]),
              Operand::of(call.inputs[1]), Operand::of(call.inputs[2])};
  space.add(Loop{{plan.partner, plan.pairs, plan.heads}, 3});
  space.add(plan.positions);
  const auto choose = [&](const Space& piece) {
    return piece.count(1) <= launcher.most_elements / kCost ? -1
                                                            : piece.widest_level(1, piece.depth);
  };
  split(space, choose, [&](const Space& piece) {
    const int64_t pairs = piece.count(1);
    launcher.run(Shader::Rope, piece, static_cast<uint32_t>(pairs), groups_for(pairs),
                 pairs * kCost * kWorkPerElement);
  });
}

}  // namespace anydevice::wgpu
