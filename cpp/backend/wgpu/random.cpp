// Random bits; see kernels/random.wgsl.

#include "ops/random.h"
#include "backend/wgpu/ops.h"

namespace anydevice::wgpu {

constexpr Shader kRandomShader{"random", {"out", "draw"}, 1, "random"};

void compute(Launcher& launcher, const RandomCall& call) {
  // The work of one word, with a copy's of one element as 1.
  constexpr int64_t kCost = 2;
  struct Options {
    uint64_t seed;
    uint64_t first_block;
    uint64_t bits;
  };
  Space space{Operand::of(call.out), Operand::of(call.draw)};
  space.add(Level{call.out.numel(), {1}});
  const auto choose = [&](const Space& piece) {
    return piece.count() <= launcher.most_elements / kCost ? -1 : 0;
  };
  split(space, choose, [&](const Space& piece) {
    const Options options{call.seed,
                          static_cast<uint64_t>(piece.levels[0].first / RandomWords::kCount),
                          static_cast<uint64_t>(call.bits)};
    launcher.run(kRandomShader, piece, options,
                 groups_for(ceil_div(piece.count(), RandomWords::kCount)),
                 piece.count() * kCost * kWorkPerElement);
  });
}

}  // namespace anydevice::wgpu
