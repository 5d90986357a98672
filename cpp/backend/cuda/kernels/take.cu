// Gathering and scattering along one axis by a tensor of indices.

#include "backend/cuda/kernels/pack.cuh"

namespace anydevice::cuda {

// The position along the axis that index number `i` names, or -1 if it is out of range.
ANYDEVICE_INLINE int64_t position_of(const TakeParams& p, int64_t i) {
  const int64_t at = p.indices.at(i).of[2];
  const int64_t index = p.narrow ? static_cast<const volatile int32_t*>(p.given)[at]
                                 : static_cast<const volatile int64_t*>(p.given)[at];
  if (index < -p.axis_size || index >= p.axis_size) return -1;
  return index < 0 ? index + p.axis_size : index;
}

template <class T>
ANYDEVICE_INLINE void gather(const TakeParams& p) {
  constexpr int N = kPack<T>;
  const Loop::Level columns = p.inner.levels[0];
  const int64_t rows_per_slice = p.inner.count(1);
  for_each_index(p.packs, [&](int64_t pack) {
    const int64_t row = pack / p.packs_per_row;
    const int64_t column = (pack - row * p.packs_per_row) * N;
    const int64_t slice = p.inner.depth > 1 ? row / rows_per_slice : row;
    const int64_t outer = p.outer.depth > 0 ? slice / p.count : 0;
    const int64_t i = slice - outer * p.count;
    const int64_t position = position_of(p, i);
    if (position < 0 && p.is_put) return;
    const Loop::Offsets start = p.outer.at(outer);
    const Loop::Offsets of_index = p.indices.at(i);
    const Loop::Offsets within = p.inner.at(row - slice * rows_per_slice, 1);
    T* indexed = static_cast<T*>(p.indexed) + start.of[1] + within.of[1] + of_index.of[1] +
                 greater<int64_t>(0, position) * p.axis_stride + column * columns.stride[1];
    T* own = static_cast<T*>(p.slices) + start.of[0] + within.of[0] + of_index.of[0] +
             column * columns.stride[0];
    const int64_t left = columns.size - column;
    if (p.is_put) {
      store_pack(indexed, columns.stride[1], left, p.indexed_packed,
                 load_pack<N>(own, columns.stride[0], left, p.slices_packed));
    } else {
      store_pack(own, columns.stride[0], left, p.slices_packed,
                 load_pack<N>(indexed, columns.stride[1], left, p.indexed_packed));
    }
  });
}

#define ANYDEVICE_DEFINE(suffix, T) \
  ANYDEVICE_KERNEL(gather_##suffix, kThreads, TakeParams) { gather<T>(p); }
ANYDEVICE_SIZES(ANYDEVICE_DEFINE)

}  // namespace anydevice::cuda
