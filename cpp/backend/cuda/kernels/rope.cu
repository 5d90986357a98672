// Rotary position embedding, alone and fused with the write to a cache. A thread turns one pair of
// features in a few heads.

#include "backend/cuda/kernels/pack.cuh"
#include "ops/rope.h"

namespace anydevice::cuda {

template <class C>
ANYDEVICE_INLINE void find_turn(int64_t position, float frequency, C& sine, C& cosine) {
  // A float32 angle would be off by a few thousandths at position 100,000.
  const double angle = static_cast<double>(position) * frequency;
  if constexpr (kSame<C, double>) {
    sincos(angle, &sine, &cosine);
  } else {
    const double turns = angle * 0.15915494309189533577;
    sincospif(2 * static_cast<float>(turns - rint(turns)), &sine, &cosine);
  }
}

template <class T>
ANYDEVICE_INLINE void rope(const RopeParams& p) {
  using C = Compute<T>;
  const int64_t groups = ceil_div(p.heads.size, RopeParams::kHeads);
  for_each_index(p.positions.count() * groups * p.pairs.size, [&](int64_t i) {
    const int64_t pair = i % p.pairs.size;
    const int64_t line = i / p.pairs.size;
    const int64_t first_head = line % groups * RopeParams::kHeads;
    const Loop::Offsets at = p.positions.at(line / groups);
    C sine = 0;
    C cosine = 0;
    find_turn(p.position_values[at.of[2]], p.frequencies[pair], sine, cosine);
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

// Here a thread has one pair of one head. T is the type of the cache.
template <class T>
ANYDEVICE_INLINE void cache_write(const CacheWriteParams& p) {
  for_each_index(p.batch * p.heads * p.length * p.pairs, [&](int64_t i) {
    const int64_t pair = i % p.pairs;
    const int64_t step = i / p.pairs % p.length;
    const int64_t head = i / p.pairs / p.length % p.heads;
    const int64_t batch = i / p.pairs / p.length / p.heads;
    const int64_t row = p.row_values[batch * p.rows.row + step * p.rows.column];
    if (row < -p.capacity || row >= p.capacity) return;
    const float* x = p.values + p.x.offset(batch, head, step, pair * p.pair_step);
    float first = x[0];
    float second = x[p.partner * p.x.strides.column];
    if (p.frequencies != nullptr) {
      float sine = 0;
      float cosine = 0;
      find_turn(p.position_values[batch * p.positions.row + step * p.positions.column],
                p.frequencies[pair], sine, cosine);
      const float turned = first * cosine - second * sine;
      second = second * cosine + first * sine;
      first = turned;
    }
    T* out = static_cast<T*>(p.cache) +
             p.out.offset(batch, head, position_within(row, p.capacity), pair * p.pair_step);
    out[0] = narrow<T>(first);
    out[p.partner * p.out.strides.column] = narrow<T>(second);
  });
}

#define ANYDEVICE_DEFINE_WRITE(suffix, T) \
  ANYDEVICE_KERNEL(cache_write_##suffix, kThreads, CacheWriteParams) { cache_write<T>(p); }
ANYDEVICE_DEFINE_WRITE(f16, Float16)
ANYDEVICE_DEFINE_WRITE(bf16, BFloat16)
ANYDEVICE_DEFINE_WRITE(f32, float)

}  // namespace anydevice::cuda
