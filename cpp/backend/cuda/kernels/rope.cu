// Rotary position embedding. A thread turns one pair of features in a few heads.

#include "backend/cuda/kernels/pack.cuh"
#include "ops/rope.h"

namespace anydevice::cuda {

template <class T>
ANYDEVICE_INLINE void rope(const RopeParams& p) {
  using C = Compute<T>;
  const int64_t groups = ceil_div(p.heads.size, RopeParams::kHeads);
  for_each_index(p.positions.count() * groups * p.pairs.size, [&](int64_t i) {
    const int64_t pair = i % p.pairs.size;
    const int64_t line = i / p.pairs.size;
    const int64_t first_head = line % groups * RopeParams::kHeads;
    const Loop::Offsets at = p.positions.at(line / groups);
    // A float32 angle would be off by a few thousandths at position 100,000.
    const double angle = static_cast<double>(p.position_values[at.of[2]]) * p.frequencies[pair];
    C sine = 0;
    C cosine = 0;
    if constexpr (kSame<C, double>) {
      sincos(angle, &sine, &cosine);
    } else {
      const double turns = angle * 0.15915494309189533577;
      sincospif(2 * static_cast<float>(turns - rint(turns)), &sine, &cosine);
    }
    for (int64_t head = first_head; head < lesser(p.heads.size, first_head + RopeParams::kHeads);
         ++head) {
      const T* x = static_cast<const T*>(p.x) + at.of[1] + head * p.heads.stride[1] +
                   pair * p.pairs.stride[1];
      T* out =
          static_cast<T*>(p.out) + at.of[0] + head * p.heads.stride[0] + pair * p.pairs.stride[0];
      const C first = widen(x[0]);
      const C second = widen(x[p.partner.stride[1]]);
      out[0] = narrow<T>(first * cosine - second * sine);
      out[p.partner.stride[0]] = narrow<T>(second * cosine + first * sine);
    }
  });
}

#define ANYDEVICE_DEFINE(suffix, T) \
  ANYDEVICE_KERNEL(rope_##suffix, kThreads, RopeParams) { rope<T>(p); }
ANYDEVICE_FLOATS(ANYDEVICE_DEFINE)

}  // namespace anydevice::cuda
