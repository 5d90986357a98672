// Reductions; see kernels/reduce.wgsl.

#include "backend/wgpu/ops.h"

namespace anydevice::wgpu {
namespace {

constexpr int kInput = 1;
constexpr int kPartials = 2;

constexpr Shader kReduceShader{
    "reduce", {"out", "x", "partials"}, 1, "team elementary reduce", Doubles::Computed, kPartials};

// NOLINTNEXTLINE(performance-enum-size): the shader reads a whole word
enum class Stage : uint32_t { Along, Across, MergeParts };

struct ReduceOptions {
  uint64_t whole_length;
  uint64_t first_position;
  Stage stage;
  uint32_t first_kept;
  uint32_t outputs;
  uint32_t length;
  uint32_t width;
  uint32_t parts;
  uint32_t first_part;
  uint32_t all_parts;
};

// Reduces to the outputs of `space`. It has few enough elements for one dispatch, or one output.
void reduce_outputs(Launcher& launcher, Space space, int first_kept, Scratch& scratch) {
  const auto choose = [&](const Space& piece) {
    // Outermost first, so that the positions of each piece are consecutive.
    return piece.count() <= launcher.most_elements ? -1 : piece.outermost_level(0, first_kept);
  };
  const auto divide = [&](const Space& piece) {
    const ReduceLoops loops{piece.loop(first_kept, piece.depth), piece.loop(0, first_kept)};
    return gpu::divide_reduction(loops, launcher.limits(), 4, 4).work;
  };
  ReduceOptions options{};
  options.whole_length =
      real_bits(static_cast<double>(space.count(0, first_kept)), space.operands[kInput].dtype);
  options.first_kept = first_kept;
  options.outputs = space.count(first_kept);
  split(space, choose, [&](const Space& piece) { options.all_parts += divide(piece).parts; });
  if (options.all_parts > 1) {
    space.operands[kPartials] = scratch.get(
        launcher.context, int64_t{4} * options.outputs * options.all_parts, DType::Int32);
  }

  split(space, choose, [&](const Space& piece) {
    const gpu::Reduce work = divide(piece);
    options.stage = work.across ? Stage::Across : Stage::Along;
    options.length = work.length;
    options.width = work.width;
    options.parts = work.parts;
    const int64_t tiles = work.kept.count(1) * ceil_div(work.kept.levels[0].size, 4 * work.width);
    const int64_t groups =
        work.across ? tiles * work.parts : groups_for(work.outputs * work.parts, work.width);
    launcher.run(kReduceShader, piece, options, groups, piece.count() * kWorkPerElement);
    options.first_position += work.length;
    options.first_part += work.parts;
  });

  if (options.all_parts > 1) {
    options.stage = Stage::MergeParts;
    options.width = merging_width(options.all_parts);
    space.operands[kInput].start = {};
    launcher.run(kReduceShader, space, options, groups_for(options.outputs, options.width),
                 int64_t{options.outputs} * options.all_parts * kWorkPerElement);
  }
}

}  // namespace

void compute(Launcher& launcher, const ReduceCall& call) {
  const ReduceLoops loops = loops_of(call);
  Space space{Operand::of(call.out), Operand::of(call.x), Operand::unused(DType::Int32)};
  space.add(loops.reduced);
  const int first_kept = space.depth;
  space.add(loops.kept);

  Scratch scratch;
  const auto choose = [&](const Space& piece) {
    const bool small = greater(piece.count(), piece.count(first_kept)) <= launcher.most_elements;
    return small ? -1 : piece.widest_level(first_kept, piece.depth);
  };
  split(space, choose,
        [&](const Space& piece) { reduce_outputs(launcher, piece, first_kept, scratch); });
}

}  // namespace anydevice::wgpu
