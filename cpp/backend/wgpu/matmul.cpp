// Matrix products; see kernels/product.wgsl.

#include "backend/wgpu/ops.h"

namespace anydevice::wgpu {
namespace {

constexpr Shader kTiledProductShader{"tiled_product",
                                     {"out", "a", "b", "bias"},
                                     1,
                                     "elementary tiles activation finish product tiled_product"};
constexpr Shader kVectorProductShader{"vector_product",
                                      {"out", "a", "b", "bias"},
                                      1,
                                      "team elementary activation finish product vector_product"};
constexpr Shader kMergeProductsShader{"merge_products",
                                      {"out", "partials", "unused", "bias"},
                                      1,
                                      "team elementary activation finish product merge_products"};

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
  Product(Launcher& launcher, const MatmulCall& call, const Space& whole)
      : launcher_(launcher), by_vectors_(whole.levels[kRows].size <= 4) {
    const int64_t length = whole.levels[kInner].size;
    options_.activation = static_cast<uint32_t>(call.activation);
    options_.has_bias = call.bias != nullptr ? 1 : 0;
    int64_t longest = 1 << 13;
    int64_t shortest = 1 << 9;
    if (by_vectors_) {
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
  const Shader& shader() const { return by_vectors_ ? kVectorProductShader : kTiledProductShader; }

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
    if (by_vectors_) return groups_for(columns, options_.width) * piece.count(kBatch);
    return ceil_div(columns, kTile) * ceil_div(piece.levels[kRows].size, kTile) *
           piece.count(kBatch);
  }

  // It counts the multiply-adds of whole tiles or workgroups, which is what the GPU does.
  int64_t work_of(const Space& piece) const {
    // Values that are not neighbours take a cache line each.
    const Level& along = piece.levels[options_.across != 0 ? kColumns : kInner];
    const int64_t bytes = along.stride[kB] == 1 ? itemsize_of(piece.operands[kB].dtype) : 48;
    const int64_t per_step =
        by_vectors_ ? kThreads / options_.width * streaming_work(4, bytes) : kTile * kTile;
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
      return launcher_.run(shader(), space, options_, groups_per_part(space), work_of(space));

    const DType dtype = space.operands[kOut].dtype;
    const int64_t count = int64_t{options_.outputs} * options_.all_parts;
    const Operand partials = scratch_.get(launcher_.context, count, computed_in(dtype));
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
      launcher_.run(shader(), piece, options, groups_per_part(piece) * parts, work_of(piece));
    });

    options = options_;
    options.width = merging_width(options.all_parts);
    space.operands[kA] = partials;
    space.operands[kB] = Operand::unused(dtype);
    for (int index = 0; index < space.depth; ++index) space.levels[index].stride[kA] = 0;
    launcher_.run(kMergeProductsShader, space, options, groups_for(options.outputs, options.width),
                  count * kWorkPerElement);
  }

  Launcher& launcher_;
  const bool by_vectors_;
  ProductOptions options_{};
  Scratch scratch_;
};

}  // namespace

void compute(Launcher& launcher, const MatmulCall& call) {
  MatmulLoops loops = loops_of(call);
  // The vector kernel needs the few lines to be rows. Only b may have a dtype of its own.
  const bool transposed = loops.n <= 4 && loops.n < loops.m && call.a.dtype() == call.b.dtype();
  if (transposed) loops.transpose();
  const TensorView& out = call.out;
  Space space{Operand::of(out), Operand::of(transposed ? call.b : call.a),
              Operand::of(transposed ? call.a : call.b),
              call.bias != nullptr ? Operand::of(*call.bias) : Operand::unused(out.dtype())};
  space.add(Level{loops.k, {0, loops.a.column, loops.b.row, 0}});
  space.add(Level{loops.n, {loops.out.column, 0, loops.b.column, transposed ? 0 : 1}});
  space.add(Level{loops.m, {loops.out.row, loops.a.row, 0, transposed ? 1 : 0}});
  if (loops.batch.depth > 0) space.add(loops.batch);
  Product(launcher, call, space).run(space);
}

}  // namespace anydevice::wgpu
