// Matrix products; see kernels/product.wgsl.

#include "backend/wgpu/launch.h"
#include "backend/wgpu/ops.h"

namespace anydevice::wgpu {
namespace {

// The levels and the operands.
enum : uint8_t { kInner, kColumns, kRows, kBatch };
enum : uint8_t { kOut, kA, kB, kBias };

// TILE of tiles.wgsl.
constexpr int64_t kTile = 64;

struct ProductOptions {
  uint32_t activation;
  uint32_t has_bias;
  uint32_t part_length;
  uint32_t first_part;
  uint32_t all_parts;
  uint32_t outputs;
  uint32_t width;
  uint32_t across;
};

class Product {
 public:
  Product(const Call& call, const Space& whole)
      : launcher_(call),
        shader_(whole.levels[kRows].size <= 4 ? Shader::VectorProduct : Shader::TiledProduct) {
    const int64_t length = whole.levels[kInner].size;
    options_.activation = static_cast<uint32_t>(call.options.activation);
    options_.has_bias = call.input_count > 2 ? 1 : 0;
    int64_t longest = 1 << 13;
    int64_t shortest = 1 << 9;
    if (shader_ == Shader::VectorProduct) {
      choose_teams(whole);
      // A thread adds from 32 to 256 packs one after another.
      longest = options_.width * 4 * 256;
      shortest = options_.width * 4 * 32;
    }
    // A product with few results is divided into more parts, to keep the GPU busy.
    constexpr int64_t kEnoughGroups = 64;
    const int64_t parts_wanted = ceil_div(kEnoughGroups, groups_per_part(whole));
    const int64_t wanted =
        greater(shortest, gpu::next_power_of_two(ceil_div(length, parts_wanted)));
    options_.part_length = lesser(wanted, lesser(longest, launcher_.most_elements));
    options_.all_parts = greater<int64_t>(1, ceil_div(length, options_.part_length));
  }

  void run(const Space& whole) {
    const int64_t one_part = lesser<int64_t>(whole.levels[kInner].size, options_.part_length);
    const auto choose = [&](const Space& piece) {
      const bool small = piece.count(kColumns) * options_.all_parts <= launcher_.most_elements &&
                         is_small(piece.narrow(kInner, 0, one_part));
      return small ? -1 : piece.widest_level(kColumns, piece.depth);
    };
    split(whole, choose, [&](const Space& piece) { run_results(piece); });
  }

 private:
  void choose_teams(const Space& whole) {
    const Level& inner = whole.levels[kInner];
    const Level& columns = whole.levels[kColumns];
    options_.across =
        columns.size > 1 && magnitude(columns.stride[kB]) < magnitude(inner.stride[kB]) ? 1 : 0;
    const int64_t widest = kThreads / lesser<int64_t>(options_.across != 0 ? 32 : 8,
                                                      gpu::next_power_of_two(columns.size));
    options_.width = lesser(widest, gpu::next_power_of_two(ceil_div(inner.size, 16)));
  }

  int64_t groups_per_part(const Space& piece) const {
    const int64_t columns = piece.levels[kColumns].size;
    if (shader_ == Shader::VectorProduct)
      return groups_for(columns, options_.width) * piece.count(kBatch);
    return ceil_div(columns, kTile) * ceil_div(piece.levels[kRows].size, kTile) *
           piece.count(kBatch);
  }

  // It counts the multiply-adds of whole tiles or workgroups, which is what the GPU does.
  int64_t work_of(const Space& piece) const {
    const int64_t per_step = shader_ == Shader::VectorProduct
                                 ? kThreads / options_.width * kWorkPerElement
                                 : kTile * kTile;
    return groups_per_part(piece) * per_step * greater<int64_t>(16, piece.levels[kInner].size);
  }

  bool is_small(const Space& piece) const {
    return launcher_.can_have(piece, kA) && launcher_.can_have(piece, kB) &&
           work_of(piece) <= launcher_.traits.work;
  }

  // Makes the results of a piece, for which one part of the inner axis is small enough to dispatch.
  void run_results(Space space) {
    options_.outputs = space.count(kColumns);
    if (options_.all_parts == 1)
      return launcher_.run(shader_, space, options_, groups_per_part(space), work_of(space));

    const DType dtype = space.operands[kOut].dtype;
    const int64_t count = int64_t{options_.outputs} * options_.all_parts;
    const Operand partials = scratch_.get(launcher_.call, count, computed_in(dtype));
    Space sums = space;
    sums.make_dense(kOut, partials);
    ProductOptions options = options_;
    options.activation = options.has_bias = 0;
    const auto choose = [&](const Space& piece) {
      return piece.levels[kInner].size <= options.part_length || is_small(piece) ? -1 : int{kInner};
    };
    split(sums, choose, [&](const Space& piece) {
      options.first_part = piece.levels[kInner].first / options.part_length;
      const int64_t parts = ceil_div(piece.levels[kInner].size, options.part_length);
      launcher_.run(shader_, piece, options, groups_per_part(piece) * parts, work_of(piece));
    });

    options = options_;
    options.width = merging_width(options.all_parts);
    space.operands[kA] = partials;
    space.operands[kB] = Operand::unused(dtype);
    for (int index = 0; index < space.depth; ++index) space.levels[index].stride[kA] = 0;
    launcher_.run(Shader::MergeProducts, space, options, groups_for(options.outputs, options.width),
                  count * kWorkPerElement);
  }

  Launcher launcher_;
  Shader shader_;
  ProductOptions options_{};
  Scratch scratch_;
};

}  // namespace

void matmul(const Call& call) {
  MatmulPlan plan = plan_matmul(call);
  // The vector kernel needs the few lines to be rows. Only b may have a dtype of its own.
  const bool transposed =
      plan.n <= 4 && plan.n < plan.m && call.inputs[0].dtype() == call.inputs[1].dtype();
  if (transposed) plan.transpose();
  const TensorView& out = call.outputs[0];
  Space space{Operand::of(out), Operand::of(call.inputs[transposed ? 1 : 0]),
              Operand::of(call.inputs[transposed ? 0 : 1]),
              call.input_count > 2 ? Operand::of(call.inputs[2]) : Operand::unused(out.dtype())};
  space.add(Level{plan.k, {0, plan.a.column, plan.b.row, 0}});
  space.add(Level{plan.n, {plan.out.column, 0, plan.b.column, transposed ? 0 : 1}});
  space.add(Level{plan.m, {plan.out.row, plan.a.row, 0, transposed ? 1 : 0}});
  if (plan.batch.depth > 0) space.add(plan.batch);
  Product(call, space).run(space);
}

}  // namespace anydevice::wgpu
