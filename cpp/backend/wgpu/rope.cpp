// `rope`; see kernels/rope.wgsl.

#include "ops/rope.h"
#include "backend/wgpu/ops.h"

namespace anydevice::wgpu {

constexpr Shader kRopeShader{
    "rope", {"out", "x", "positions", "frequencies"}, 1, "elementary sine turn rope"};

void compute(Launcher& launcher, const RopeCall& call) {
  // The work of a pair's sine and cosine, with a copy's of one element as 1.
  constexpr int64_t kCost = 8;
  const RopeLoops loops = loops_of(call);
  Space space{Operand::of(call.out), Operand::of(call.x), Operand::of(call.positions),
              Operand::of(call.frequencies)};
  space.add(Loop{{loops.partner, loops.pairs, loops.heads}, 3});
  space.add(loops.positions);
  const auto choose = [&](const Space& piece) {
    return piece.count(1) <= launcher.most_elements / kCost ? -1
                                                            : piece.widest_level(1, piece.depth);
  };
  split(space, choose, [&](const Space& piece) {
    const int64_t pairs = piece.count(1);
    launcher.run(kRopeShader, piece, static_cast<uint32_t>(pairs), groups_for(pairs),
                 pairs * kCost * kWorkPerElement);
  });
}

}  // namespace anydevice::wgpu
