// The gated delta rule; see kernels/delta_rule.wgsl.

#include "ops/delta_rule.h"
#include "backend/wgpu/ops.h"

namespace anydevice::wgpu {

constexpr Shader kDeltaRuleShader{
    "delta_rule", {"out", "state", "q", "k", "v", "gates"}, 2, "delta_rule"};

void compute(Launcher& launcher, const DeltaRuleCall& call) {
  enum : uint8_t { kGates, kKeys, kSteps, kColumns };
  // The rows that a thread may go through in one dispatch, since drivers end a long loop.
  constexpr int64_t kMostRows = 1 << 13;
  const DeltaRuleParams p = params_of(call);
  const int64_t states = p.key_size * p.value_size;
  const int64_t keys = p.length * p.key_size;
  const int64_t values = p.length * p.value_size;
  Space space{Operand::of(call.out), Operand::of(call.state), Operand::of(call.q),
              Operand::of(call.k),   Operand::of(call.v),     Operand::of(call.gates)};
  space.add(Level{2, {0, 0, 0, 0, 0, 1}});
  space.add(Level{p.key_size, {0, p.value_size, 1, 1}});
  space.add(Level{p.length, {p.value_size, 0, p.key_size, p.key_size, p.value_size, 2}});
  space.add(Level{p.value_size, {1, 1, 0, 0, 1}});
  space.add(Level{p.sharing, {values, states, 0, 0, values, 2 * p.length}});
  space.add(Level{p.heads / p.sharing,
                  {p.sharing * values, p.sharing * states, keys, keys, p.sharing * values,
                   2 * p.sharing * p.length}});
  const auto work_of = [](const Space& piece) { return piece.count(kKeys) * kWorkPerElement / 4; };
  const auto choose = [&](const Space& piece) -> int {
    const bool has_steps = piece.levels[kSteps].size > 1;
    if (has_steps && piece.count(kKeys, kColumns) > kMostRows) return kSteps;
    bool fits = true;
    for (int operand = 0; operand < piece.operand_count; ++operand)
      fits = fits && launcher.fits(piece, operand);
    if (!fits) return piece.outermost_level(kSteps, piece.depth);
    if (work_of(piece) <= launcher.traits.work) return -1;
    return has_steps ? kSteps : piece.outermost_level(kColumns, piece.depth);
  };
  split(space, choose, [&](const Space& piece) {
    launcher.run(kDeltaRuleShader, piece, p.scale, groups_for(piece.count(kColumns)),
                 work_of(piece));
  });
}

}  // namespace anydevice::wgpu
