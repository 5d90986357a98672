// Softmax and the norms; see kernels/rows.wgsl.

#include "backend/wgpu/ops.h"

namespace anydevice::wgpu {
namespace {

constexpr int kSaved = 2;

constexpr Shader kSoftmaxShader{
    "softmax", {"out", "x", "saved"}, 1, "team elementary rows softmax", Doubles::Computed, kSaved};
constexpr Shader kNormShader{"norm",
                             {"out", "x", "saved", "weight", "bias"},
                             1,
                             "team elementary rows norm",
                             Doubles::Computed,
                             kSaved};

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

const Shader* shader_of(OpTag<Op::Softmax>) { return &kSoftmaxShader; }
const Shader* shader_of(OpTag<Op::LogSoftmax>) { return &kSoftmaxShader; }
const Shader* shader_of(OpTag<Op::LayerNorm>) { return &kNormShader; }
const Shader* shader_of(OpTag<Op::RmsNorm>) { return &kNormShader; }

const Shader& row_shader(Op op) {
  return *with_op<Family::Rows, float>(op, [](auto tag) { return shader_of(tag); });
}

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
    launcher.run(row_shader(launcher.op), piece, options, groups_for(teams, options.width),
                 piece.count() * kWorkPerElement);
  });
}

}  // namespace

void compute(Launcher& launcher, const RowsCall& call) {
  const RowLoops loops = loops_of(call);
  const DType dtype = call.x.dtype();
  const auto parameter = [&](const TensorView* vector) {
    return vector != nullptr ? Operand::of(*vector) : Operand::unused(parameter_dtype(call));
  };
  Space space{Operand::of(call.out), Operand::of(call.x), Operand::unused(computed_in(dtype)),
              parameter(call.weight), parameter(call.bias)};
  space.add(Level{loops.row.size, {loops.row.stride[0], loops.row.stride[1], 0, 1, 1}});
  space.add(loops.rows);

  RowOptions options{};
  options.eps = real_bits(call.eps, dtype);
  options.width = gpu::row_team_width(loops, launcher.limits(), 4);
  // A thread adds at most 256 packs one after another, and a long row keeps several teams busy.
  options.part_length =
      lesser(launcher.most_elements, lesser<int64_t>(1 << 14, options.width * 1024));
  options.all_parts = ceil_div(loops.row.size, options.part_length);
  options.has_weight = call.weight != nullptr ? 1 : 0;
  options.has_bias = call.bias != nullptr ? 1 : 0;

  Scratch scratch;
  const auto choose = [&](const Space& piece) {
    return piece.count() <= launcher.most_elements ? -1 : piece.widest_level(1, piece.depth);
  };
  split(space, choose, [&](Space piece) {
    if (options.all_parts == 1) return run_stage(launcher, piece, options, Stage::Whole);
    piece.operands[kSaved] =
        scratch.get(call.context, 4 * piece.count(1) * options.all_parts, computed_in(dtype));
    run_stage(launcher, piece, options, Stage::Save);
    run_stage(launcher, piece, options, Stage::Finish);
  });
}

}  // namespace anydevice::wgpu
