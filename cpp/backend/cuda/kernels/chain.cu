// A chain of elementwise ops on float32.

#include "backend/cuda/kernels/binary.cuh"
#include "backend/cuda/kernels/map.cuh"
#include "backend/cuda/kernels/unary.cuh"

namespace anydevice::cuda {

using Values = Pack<float, kPack<float>>;

ANYDEVICE_INLINE Values follow(Op link, const Values& x) {
  return with_op<Family::Unary, float>(link, [&](auto op) -> Values {
    if constexpr (is_unary_link(decltype(op)::kValue)) {
      return each(x, [=](float value) { return apply(op, value); });
    } else {
      fail_no_kernel(link);
    }
  });
}

ANYDEVICE_INLINE Values follow(Op link, const Values& a, const Values& b) {
  return with_op<Family::Binary, float>(link, [&](auto op) -> Values {
    if constexpr (is_binary_link(decltype(op)::kValue)) {
      return pairwise(a, b, [=](float x, float y) { return apply(op, x, y); });
    } else {
      fail_no_kernel(link);
    }
  });
}

ANYDEVICE_KERNEL(chain, kThreads, ChainParams) {
  for_each_index(p.packs, [&](int64_t pack) {
    const Place<kPack<float>> place(p, pack);
    const Values x = place.load<float>(1);
    const Values y = p.data[2] != nullptr ? place.load<float>(2) : x;
    const Values z = p.data[3] != nullptr ? place.load<float>(3) : x;
    Values so_far = x;
#pragma unroll 1
    for (int number = 0; !Link::at(p.links, number).is_end(); ++number) {
      const Link link = Link::at(p.links, number);
      if (!is_binary_link(link.op)) {
        so_far = follow(link.op, so_far);
        continue;
      }
      Values left = so_far;
#pragma unroll
      for (int i = 0; i < kPack<float>; ++i) {
        const float input = link.other == 0 ? x.of[i] : (link.other == 1 ? y.of[i] : z.of[i]);
        const float other = link.other == Link::kItself
                                ? so_far.of[i]
                                : (link.other == Link::kNumber ? p.numbers[number] : input);
        left.of[i] = link.swapped ? other : so_far.of[i];
        so_far.of[i] = link.swapped ? so_far.of[i] : other;
      }
      so_far = follow(link.op, left, so_far);
    }
    place.store(so_far);
  });
}

}  // namespace anydevice::cuda
