#include "ops/fused.h"

namespace anydevice {

LinearsSizes sizes_of(const LinearsCall& call) {
  const int64_t k = call.x.size(-1);
  const int64_t m = call.x.numel() / k;
  const int64_t third = call.out.numel() / m - call.first_size - call.second_size;
  const bool each_row_has_factors = call.factors != nullptr && call.factors->numel() > k;
  return {m, k, {call.first_size, call.second_size, third}, each_row_has_factors ? k : 0};
}

CacheWriteLoops loops_of(const CacheWriteCall& call) {
  const auto heads = [](const TensorView& view) {
    return Heads{view.stride(0), view.stride(1), {view.stride(2), view.stride(3)}};
  };
  const TensorView& x = call.x;
  const int64_t pairs = x.size(3) / 2;
  const Strides positions =
      call.positions == nullptr
          ? Strides{}
          : Strides{broadcast_stride(*call.positions, 2), broadcast_stride(*call.positions, 1)};
  return {heads(call.out),
          heads(x),
          positions,
          {broadcast_stride(call.rows, 4), broadcast_stride(call.rows, 2)},
          x.size(0),
          x.size(1),
          x.size(2),
          pairs,
          call.out.size(2),
          call.interleaved ? 1 : pairs,
          call.interleaved && pairs > 1 ? 2 : 1};
}

bool has_known_links(const ChainCall& call) {
  for (int number = 0; number < Link::kMost; ++number) {
    const Link link = Link::at(call.links, number);
    if (!link.is_end() && !is_binary_link(link.op) && !is_unary_link(link.op)) return false;
  }
  return true;
}

LinkNumbers numbers_of(const ChainCall& call) {
  const uint64_t words[] = {call.first_numbers, call.last_numbers};
  return __builtin_bit_cast(LinkNumbers, words);
}

}  // namespace anydevice
