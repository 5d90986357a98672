// `top_k` and `sort`; see kernels/candidates.wgsl.

#include <cinttypes>

#include "backend/wgpu/ops.h"

namespace anydevice::wgpu {
namespace {

constexpr Shader kSortRunsShader{
    "sort_runs", {"runs", "x"}, 1, "candidates sort_runs", Doubles::AsBits};
constexpr Shader kMergeRunsShader{
    "merge_runs", {"merged", "left", "right"}, 1, "candidates merge_runs", Doubles::AsBits};
constexpr Shader kWriteTopKShader{
    "write_top_k", {"values", "positions", "runs"}, 2, "write_top_k", Doubles::AsBits};

// SLOTS of sort_runs.wgsl.
constexpr int64_t kLongestChunk = 2 * kThreads;

struct SortOptions {
  uint32_t chunk;
  uint32_t length;
  uint32_t runs;
  uint32_t first_position;
  uint32_t ascending;
};

struct WriteOptions {
  uint32_t items;
  uint32_t ascending;
  uint32_t has_values;
  uint32_t has_positions;
};

struct Side {
  uint32_t first;
  uint32_t row_stride;
  uint32_t pair_stride;
  uint32_t length;
};

struct MergeOptions {
  Side left;
  Side right;
  uint32_t length;
  uint32_t pairs_per_row;
  uint32_t whole_pairs;
  uint32_t items;
};

// Sorted runs of candidates in scratch memory.
struct Runs {
  Operand memory;
  uint32_t per_row;
  uint32_t length;

  // Every `step`th run of each row, from number `first`.
  Side side(uint32_t first, uint32_t step) const {
    return {first * length, per_row * length, step * length, length};
  }
};

// Finds the k best candidates of some rows.
class Search {
 public:
  Search(Launcher& launcher, uint32_t k, bool descending)
      : launcher_(launcher), k_(k), descending_(descending) {}

  // One run for each row of `space`. It has at most `most` elements, or one row.
  Runs best_of(const Space& space, int64_t most) {
    rows_ = space.count(1);
    Runs best{};
    int turn = 0;
    const auto choose = [&](const Space& piece) { return piece.count() <= most ? -1 : 0; };
    split(space, choose, [&](const Space& piece) {
      const bool is_whole = piece.levels[0].size == space.levels[0].size;
      const Runs sorted = sort(piece);
      // The pieces of a long row are merged one by one into the best so far.
      best = is_whole ? sorted
                      : merge(sorted, sorted.side(0, 1), best, best.side(0, 1), best.per_row,
                              carried_[turn ^= 1]);
    });
    return best;
  }

 private:
  Operand memory_for(Scratch& scratch, uint32_t per_row, uint32_t length) const {
    return scratch.get(launcher_.context, int64_t{4} * rows_ * per_row * length, DType::Int32);
  }

  Runs sort(Space piece) {
    const Level& row = piece.levels[0];
    const auto chunk =
        static_cast<uint32_t>(lesser(kLongestChunk, gpu::next_power_of_two(row.size)));
    Runs runs{{}, static_cast<uint32_t>(ceil_div(row.size, chunk)), lesser(chunk, k_)};
    piece.operands[0] = runs.memory = memory_for(passing_[0], runs.per_row, runs.length);
    const SortOptions options{chunk, runs.length, rows_ * runs.per_row,
                              static_cast<uint32_t>(row.first), descending_ ? 0U : 1U};
    launcher_.run(kSortRunsShader, piece, options, ceil_div(options.runs, kLongestChunk / chunk),
                  4 * piece.count() * kWorkPerElement);
    for (int turn = 1; runs.per_row > 1; turn ^= 1) {
      runs = merge(runs, runs.side(0, 2), runs, runs.side(1, 2), runs.per_row / 2, passing_[turn]);
    }
    return runs;
  }

  // Merges the runs of two sides in pairs, of which each row has `whole_pairs` with a right run.
  Runs merge(const Runs& left, Side left_side, const Runs& right, Side right_side,
             uint32_t whole_pairs, Scratch& scratch) {
    Runs merged{{}, (left.per_row + 1) / 2, lesser(left.length + right.length, k_)};
    merged.memory = memory_for(scratch, merged.per_row, merged.length);
    const uint32_t items = rows_ * merged.per_row * (left.length + right.length);
    const MergeOptions options{left_side,      right_side,  merged.length,
                               merged.per_row, whole_pairs, items};
    const Space space{merged.memory, left.memory, {right.memory.start, DType::Int32}};
    launcher_.run(kMergeRunsShader, space, options, groups_for(items), items * kWorkPerElement);
    return merged;
  }

  Launcher& launcher_;
  uint32_t k_;
  bool descending_;
  uint32_t rows_ = 0;
  // Each merge reads one of a pair and writes the other.
  Scratch passing_[2];
  Scratch carried_[2];
};

}  // namespace

void compute(Launcher& launcher, const SortCall& call) {
  const RowLoops loops = loops_of(call);
  const int64_t k = first_output(call).size(call.axis);
  launcher.op = Op::TopK;
  if (k > launcher.most_elements || loops.row.size >= UINT32_MAX) {
    fail(ErrorKind::InvalidArgument,
         "on this device at most %" PRId64
         " values of a row can be put in order, and the axis must be under 2^32",
         launcher.most_elements);
  }
  const TensorView* values = call.values;
  const TensorView* positions = call.positions;
  Space space{values != nullptr ? Operand::of(*values) : Operand::unused(call.x.dtype()),
              Operand::of(call.x),
              positions != nullptr ? Operand::of(*positions) : Operand::unused(DType::Int64)};
  space.add(Level{loops.row.size, {0, loops.row.stride[1]}});
  space.add(loops.rows);

  // Padding can make a row's runs up to four times as long as the row.
  const int64_t most = launcher.most_elements / 4;
  const auto choose = [&](const Space& piece) {
    return piece.count() <= most ? -1 : piece.widest_level(1, piece.depth);
  };
  Search search(launcher, k, call.descending);
  split(space, choose, [&](const Space& piece) {
    Space inputs{Operand::unused(DType::Int32), piece.operands[1]};
    Space outputs{piece.operands[0], piece.operands[2], Operand::unused(DType::Int32)};
    inputs.add(piece.levels[0]);
    outputs.add(Level{k, {loops.row.stride[0], loops.row.stride[2]}});
    for (int index = 1; index < piece.depth; ++index) {
      const Level& level = piece.levels[index];
      inputs.add(Level{level.size, {0, level.stride[1]}});
      outputs.add(Level{level.size, {level.stride[0], level.stride[2]}});
    }
    outputs.operands[2] = search.best_of(inputs, most).memory;
    const auto items = static_cast<uint32_t>(outputs.count());
    const WriteOptions options{items, call.descending ? 0U : 1U, values != nullptr ? 1U : 0U,
                               positions != nullptr ? 1U : 0U};
    launcher.run(kWriteTopKShader, outputs, options, groups_for(items), items * kWorkPerElement);
  });
}

void compute(Launcher& launcher, const TopKCall& call) { compute(launcher, as_sort(call)); }

}  // namespace anydevice::wgpu
