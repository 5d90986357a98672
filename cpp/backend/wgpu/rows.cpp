// Softmax and the norms; see kernels/rows.wgsl.

#include "backend/wgpu/launch.h"
#include "backend/wgpu/ops.h"

namespace anydevice::wgpu {
namespace {

// NOLINTNEXTLINE(performance-enum-size): the shader reads a whole word
enum class Stage : uint32_t { Whole, Save, Finish };

struct RowOptions {
  uint64_t eps;
  Stage stage;
  uint32_t rows;
  uint32_t width;
  uint32_t part_length;
  uint32_t first_part;
  uint32_t all_parts;
  uint32_t has_weight;
  uint32_t has_bias;
};

constexpr int kSaved = 2;

// `space` has few enough elements for one dispatch, or one row.
void run_stage(Launcher& launcher, const Space& space, RowOptions options, Stage stage) {
  options.stage = stage;
  options.rows = space.count(1);
  const auto choose = [&](const Space& piece) {
    return piece.count() <= launcher.most_elements ? -1 : 0;
  };
  split(space, choose, [&](const Space& piece) {
    const Level& row = piece.levels[0];
    options.first_part = row.first / options.part_length;
    const int64_t teams = options.rows * ceil_div(row.size, options.part_length);
    launcher.run(row_shader(launcher.call.op), piece, options, groups_for(teams, options.width),
                 piece.count() * kWorkPerElement);
  });
}

}  // namespace

void rows(const Call& call) {
  const RowPlan plan = plan_rows(call);
  const DType dtype = call.inputs[0].dtype();
  const auto parameter = [&](const TensorView* vector) {
    return vector != nullptr ? Operand::of(*vector)
                             : Operand::unused(call.inputs[call.input_count - 1].dtype());
  };
  Space space{Operand::of(call.outputs[0]), Operand::of(call.inputs[0]),
              Operand::unused(computed_in(dtype)), parameter(call.weight()),
              parameter(call.bias())};
  space.add(Level{plan.row.size, {plan.row.stride[0], plan.row.stride[1], 0, 1, 1}});
  space.add(plan.rows);

  Launcher launcher(call);
  RowOptions options{};
  options.eps = real_bits(call.options.real, dtype);
  options.width = gpu::row_team_width(plan, launcher.limits(), 4);
  // A thread adds at most 256 packs one after another, and a long row keeps several teams busy.
  options.part_length =
      lesser(launcher.most_elements, lesser<int64_t>(1 << 14, options.width * 1024));
  options.all_parts = ceil_div(plan.row.size, options.part_length);
  options.has_weight = call.weight() != nullptr ? 1 : 0;
  options.has_bias = call.bias() != nullptr ? 1 : 0;

  Scratch scratch;
  const auto choose = [&](const Space& piece) {
    return piece.count() <= launcher.most_elements ? -1 : piece.widest_level(1, piece.depth);
  };
  split(space, choose, [&](Space piece) {
    if (options.all_parts == 1) return run_stage(launcher, piece, options, Stage::Whole);
    piece.operands[kSaved] =
        scratch.get(call, 4 * piece.count(1) * options.all_parts, computed_in(dtype));
    run_stage(launcher, piece, options, Stage::Save);
    run_stage(launcher, piece, options, Stage::Finish);
  });
}

}  // namespace anydevice::wgpu
