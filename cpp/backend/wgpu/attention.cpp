// Attention; see kernels/attention.wgsl.

#include <cinttypes>

#include "backend/wgpu/ops.h"

namespace anydevice::wgpu {
namespace {

constexpr Shader kTiledAttentionShader{"tiled_attention",
                                       {"out", "q", "k", "v", "mask", "lengths", "sinks"},
                                       1,
                                       "team elementary tiles attention scores tiled_attention"};
constexpr Shader kDecodeAttentionShader{"decode_attention",
                                        {"out", "q", "k", "v", "mask", "lengths", "sinks"},
                                        1,
                                        "team elementary attention scores decode_attention"};
constexpr Shader kMergeAttentionShader{"merge_attention",
                                       {"out", "partials", "sinks"},
                                       1,
                                       "team elementary attention merge_attention"};

// The levels and the operands.
enum : uint8_t { kColumns, kFeatures, kKeys, kQueries, kHeads };
enum : uint8_t { kOut, kQ, kK, kV, kMask, kLengths, kSinks };

// TILE of tiles.wgsl.
constexpr int64_t kTile = 64;
// A thread loops over a head's features, so this bounds its time.
constexpr int64_t kLargestHead = 1 << 14;
// The shaders take lengths away from kFar in 32 bits.
constexpr int64_t kFar = 1 << 30;
constexpr int64_t kLongestLength = kFar / 2;

struct AttentionOptions {
  uint64_t scale;
  uint64_t softcap;
  int32_t diagonal;
  int32_t left_diagonal;
  uint32_t has_sinks;
  uint32_t has_mask;
  uint32_t part_length;
  uint32_t first_part;
  uint32_t all_parts;
  uint32_t rows;
  uint32_t width;
  int32_t all_keys;
  int32_t first_key;
};

Space space_of(const AttentionCall& call, const AttentionLoops& p) {
  Space space{Operand::of(call.out),
              Operand::of(call.q),
              Operand::of(call.k),
              Operand::of(call.v),
              p.has_mask ? Operand::of(*call.mask) : Operand::unused(DType::Bool),
              call.lengths != nullptr ? Operand::of(*call.lengths) : Operand::unused(DType::Int64),
              call.sinks != nullptr ? Operand::of(*call.sinks) : Operand::unused(DType::Float32)};
  // The loops give a single column the stride 0, which would read as broadcasting.
  const int64_t out_column = p.value_size > 1 ? p.out.strides.column : 1;
  space.add(Level{p.value_size, {out_column, 0, 0, p.v.strides.column, 0}});
  space.add(Level{p.key_size, {0, p.q.strides.column, p.k.strides.column, 0, 0}});
  space.add(Level{p.keys, {0, 0, p.k.strides.row, p.v.strides.row, p.mask.strides.column}});
  space.add(Level{p.queries, {p.out.strides.row, p.q.strides.row, 0, 0, p.mask.strides.row}});
  // The query heads that share a head of keys and values, and then those heads.
  space.add(Level{p.group, {p.out.head_stride, p.q.head_stride, 0, 0, p.mask.head_stride, 0, 1}});
  space.add(Level{p.heads / p.group,
                  {p.out.head_stride * p.group, p.q.head_stride * p.group, p.k.head_stride,
                   p.v.head_stride, p.mask.head_stride * p.group, 0, p.group}});
  space.add(Level{p.batch,
                  {p.out.batch_stride, p.q.batch_stride, p.k.batch_stride, p.v.batch_stride,
                   p.mask.batch_stride, p.lengths_stride}});
  return space;
}

class Attention {
 public:
  Attention(Launcher& launcher, const AttentionCall& call)
      : launcher_(launcher), call_(call), loops_(loops_of(call)), decodes_(loops_.queries <= 4) {
    if (greater(loops_.key_size, loops_.value_size) > kLargestHead) {
      fail(ErrorKind::InvalidArgument,
           "on this device a head can have at most %" PRId64 " features", kLargestHead);
    }
    options_.scale =
        real_bits(loops_.scale / (loops_.softcap != 0 ? loops_.softcap : 1), call.q.dtype());
    options_.softcap = real_bits(loops_.softcap, call.q.dtype());
    options_.has_sinks = call.sinks != nullptr ? 1 : 0;
    options_.has_mask = loops_.has_mask ? 1 : 0;
    options_.part_length = decodes_ ? kThreads : keys_for_tiles();
    options_.all_parts = greater<int64_t>(1, ceil_div(loops_.keys, options_.part_length));
    options_.width =
        lesser<int64_t>(kThreads, gpu::next_power_of_two(ceil_div(loops_.value_size, 4)));
    options_.all_keys = call.lengths != nullptr ? static_cast<int32_t>(loops_.keys) : 0;
    const bool parts_fit =
        options_.all_parts == 1 ||
        scratch_per_row() * sizeof(double) <= static_cast<size_t>(launcher_.traits.binding_bytes);
    if (!parts_fit || (call.lengths != nullptr && loops_.keys > kLongestLength)) {
      fail(ErrorKind::InvalidArgument, "%" PRId64 " keys are too many for this device",
           loops_.keys);
    }
  }

  void run() {
    const int64_t one_part = lesser<int64_t>(loops_.keys, options_.part_length);
    const auto choose = [&](const Space& piece) {
      const bool small = piece.count(kQueries) * scratch_per_row() <= launcher_.most_elements &&
                         is_small(piece.narrow(kKeys, 0, one_part));
      return small ? -1 : piece.outermost_level(kQueries, piece.depth);
    };
    split(space_of(call_, loops_), choose, [&](const Space& piece) { run_queries(piece); });
  }

 private:
  int64_t keys_for_tiles() const {
    // Large heads get short parts, which bounds both a thread's time and a part's memory.
    const int64_t features = gpu::next_power_of_two(greater(loops_.key_size, loops_.value_size));
    const int64_t longest =
        lesser<int64_t>(4096, lesser<int64_t>(1 << 19, launcher_.most_elements) / features);
    // Few queries get more parts, to keep the GPU busy.
    constexpr int64_t kEnoughGroups = 64;
    const int64_t groups = loops_.batch * loops_.heads * ceil_div(loops_.queries, kTile);
    const int64_t wanted =
        gpu::next_power_of_two(ceil_div(loops_.keys, ceil_div(kEnoughGroups, groups)));
    return greater(kTile, lesser(longest, greater<int64_t>(256, wanted)));
  }

  int64_t scratch_per_row() const { return options_.all_parts * (loops_.value_size + 2); }

  int64_t groups_per_part(const Space& piece) const {
    if (decodes_) return piece.count(kQueries);
    return ceil_div(loops_.value_size, kTile) * ceil_div(piece.levels[kQueries].size, kTile) *
           piece.count(kHeads);
  }

  int64_t work_of(const Space& piece) const {
    const int64_t per_key = decodes_ ? (loops_.key_size + loops_.value_size) * streaming_work(8, 4)
                                     : (loops_.key_size + 2 * kTile) * kTile;
    return groups_per_part(piece) * per_key * greater(kTile, piece.levels[kKeys].size);
  }

  bool is_small(const Space& piece) const {
    for (const int operand : {kQ, kK, kV, kMask}) {
      if (!launcher_.can_have(piece, operand)) return false;
    }
    return work_of(piece) <= launcher_.traits.work;
  }

  void run_keys(const Space& piece) {
    const Level& keys = piece.levels[kKeys];
    const auto diagonal = [&](int64_t distance) {
      const int64_t position = piece.levels[kQueries].first + loops_.keys - loops_.queries;
      return static_cast<int32_t>(greater(-kFar, lesser(kFar, position + distance - keys.first)));
    };
    options_.diagonal = diagonal(loops_.right + 1);
    options_.left_diagonal = diagonal(-loops_.left);
    options_.first_key = static_cast<int32_t>(keys.first);
    options_.first_part = keys.first / options_.part_length;
    const int64_t parts = greater<int64_t>(1, ceil_div(keys.size, options_.part_length));
    launcher_.run(decodes_ ? kDecodeAttentionShader : kTiledAttentionShader, piece, options_,
                  groups_per_part(piece) * parts, work_of(piece));
  }

  // Makes the results of a piece, for which one part of the keys is small enough to dispatch.
  void run_queries(Space space) {
    options_.rows = space.count(kQueries);
    if (options_.all_parts == 1) return run_keys(space);

    const int64_t count = options_.rows * scratch_per_row();
    const Operand partials =
        scratch_.get(launcher_.context, count, computed_in(space.operands[kOut].dtype));
    Space sums = space;
    sums.make_dense(kOut, partials, 2);
    const auto choose = [&](const Space& piece) {
      return piece.levels[kKeys].size <= options_.part_length || is_small(piece) ? -1 : int{kKeys};
    };
    split(sums, choose, [&](const Space& piece) { run_keys(piece); });

    AttentionOptions options = options_;
    options.width = merging_width(options.all_parts);
    space.swap_operands(2, kSinks);
    space.operand_count = 3;
    space.operands[1] = partials;
    for (int index = 0; index < space.depth; ++index) space.levels[index].stride[1] = 0;
    launcher_.run(kMergeAttentionShader, space, options,
                  groups_for(options.rows * loops_.value_size, options.width),
                  count * kWorkPerElement);
  }

  Launcher& launcher_;
  const AttentionCall& call_;
  AttentionLoops loops_;
  bool decodes_;
  AttentionOptions options_{};
  Scratch scratch_;
};

}  // namespace

void compute(Launcher& launcher, const AttentionCall& call) { Attention(launcher, call).run(); }

}  // namespace anydevice::wgpu
