// Attention: on tensor cores, by the kernel for few queries, or by the plain one.

#include "backend/cuda/launch.h"
#include "backend/cuda/ops.h"

namespace anydevice::cuda {
namespace {

// The longest key that the first two kernels take, and the longest value that the second does.
constexpr int kLargestSize = kWarp * kDecodePack;
constexpr int kFewQueries = 8;

// Divides the keys into parts, each a multiple of `step` long and at most `longest`. They are many
// enough to fill the GPU, if each would otherwise have `blocks` blocks and can have 128 keys.
void split_keys(const AttentionCall& call, AttentionParams& p, int64_t blocks, int64_t step,
                int64_t longest) {
  const int64_t span = p.span_of(p.keys);
  const int64_t to_fill = lesser(4 * processors_of(call) / blocks, span / 128);
  const int64_t wanted = greater<int64_t>(1, greater(to_fill, ceil_div(span, longest)));
  p.part_step = step;
  p.part_length = greater(step, round_up(ceil_div(span, wanted), step));
  p.parts = greater<int64_t>(1, ceil_div(span, p.part_length));
  if (p.parts == 1) return;
  p.partials = call.context.scratch<float>(p.batch * p.heads * p.queries * p.parts *
                                           (kPartialHead + p.value_size));
}

void merge_parts(const AttentionCall& call, const AttentionParams& p) {
  if (p.parts == 1) return;
  const TensorView& out = call.out;
  launch(call, "decode", kernel_name("merge_parts", out.dtype()),
         gpu::grid_for(limits_of(call), out.numel(), 1, kThreads), p);
}

// For blocks that take this many of the rows that share a head of keys.
int64_t count_shares(const AttentionParams& p, int rows) {
  return p.batch * (p.heads / p.group) * ceil_div(p.queries * p.group, rows);
}

void attend_plainly(const AttentionCall& call, const AttentionParams& p) {
  const int64_t tiles =
      p.batch * p.heads * ceil_div(p.queries, kQueries) * ceil_div(p.value_size, kValueColumns);
  launch(call, "attention", kernel_name("attention", call.q, call.k),
         blocks_for(call, tiles, kAttentionThreads), p);
}

void attend_on_tensor_cores(const AttentionCall& call, AttentionParams p) {
  const auto size = static_cast<int>(greater<int64_t>(64, gpu::next_power_of_two(p.key_size)));
  const int64_t blocks =
      count_shares(p, kTensorQueries) * ceil_div(p.value_size, tensor_columns(size));
  // A long prompt takes all its keys in one sum, since the scratch would grow with its square.
  constexpr int64_t kMostPartials = int64_t{1} << 26;
  const int64_t per_part = p.batch * p.heads * p.queries * (kPartialHead + p.value_size);
  const int64_t most_parts = greater<int64_t>(1, kMostPartials / per_part);
  split_keys(call, p, blocks, tensor_keys(size),
             greater(kLongestTensorSum, ceil_div(p.keys, most_parts)));
  launch(call, "attention_sm80",
         kernel_name("tensor_attention_" + std::to_string(size), call.q, call.k),
         blocks_for(call, blocks * p.parts, kTensorThreads), p);
  merge_parts(call, p);
  // See kernels/attention_sm80.cu.
  p.repairs = p.has_mask || p.is_banded();
  if (p.repairs) attend_plainly(call, p);
}

void attend_to_few_queries(const AttentionCall& call, AttentionParams p) {
  // A float sum of more terms starts to lose digits.
  constexpr int64_t kMostKeysOfATeam = 128;
  p.width = static_cast<int>(
      gpu::next_power_of_two(ceil_div(greater(p.key_size, p.value_size), kDecodePack)));
  const int64_t teams = kDecodeThreads / p.width;
  const int64_t blocks = count_shares(p, kDecodeRows);
  split_keys(call, p, blocks, teams * kDecodeKeys, teams * kMostKeysOfATeam);
  launch(call, "decode", kernel_name("decode", call.q, call.k),
         blocks_for(call, blocks * p.parts, kDecodeThreads), p);
  merge_parts(call, p);
}

}  // namespace

void compute(const AttentionCall& call) {
  AttentionParams p{};
  static_cast<AttentionLoops&>(p) = loops_of(call);
  p.scale_over_cap = p.softcap != 0 ? p.scale / p.softcap : 0;
  const TensorView& out = call.out;
  p.data = {out.data(), call.q.data(), call.k.data(), call.v.data(), data_of(call.mask)};
  const auto packed = [](const TensorView& view, const Heads& heads, int bytes) {
    return heads.strides.column == 1 &&
           is_aligned(view, {heads.batch_stride, heads.head_stride, heads.strides.row}, bytes);
  };
  p.out_packed = packed(out, p.out, 2 * out.itemsize());
  p.q_packed = packed(call.q, p.q, gpu::kPackBytes);
  p.k_packed = packed(call.k, p.k, gpu::kPackBytes);
  p.v_packed = packed(call.v, p.v, gpu::kPackBytes);

  const bool fits = out.dtype() != DType::Float64 && p.key_size <= kLargestSize;
  if (fits && out.itemsize() == 2 && has_tensor_cores(call) && p.queries * p.group > kDecodeRows) {
    attend_on_tensor_cores(call, p);
  } else if (fits && p.queries <= kFewQueries && p.value_size <= kLargestSize) {
    attend_to_few_queries(call, p);
  } else {
    attend_plainly(call, p);
  }
}

}  // namespace anydevice::cuda
