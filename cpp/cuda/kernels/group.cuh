// Combining one value from each of a group of threads.
#pragma once

#include "cuda/kernels/pack.cuh"

namespace anydevice::cuda {

inline constexpr uint32_t kWholeWarp = 0xffffffff;

// The value that lane (own ^ distance) passed. The whole warp must call this together.
template <class V>
ANYDEVICE_INLINE V exchange(V value, int distance) {
  uint32_t words[sizeof(V) / 4];
  memcpy(words, &value, sizeof value);
#pragma unroll
  for (uint32_t& word : words) word = __shfl_xor_sync(kWholeWarp, word, distance);
  memcpy(&value, words, sizeof value);
  return value;
}

// Gives each thread the combination of its group's values. Groups are `width` neighbouring threads,
// a power of two that is the whole block if it is over a warp. The whole block must call this.
template <class V, class Combine>
ANYDEVICE_INLINE V across_group(V value, int width, Combine combine) {
  __shared__ V by_warp[kWarp];
  for (int distance = lesser(width, int{kWarp}) / 2; distance > 0; distance /= 2) {
    value = combine(value, exchange(value, distance));
  }
  if (width <= kWarp) return value;
  if (threadIdx.x % kWarp == 0) by_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = by_warp[0];
  for (int warp = 1; warp < width / kWarp; ++warp) value = combine(value, by_warp[warp]);
  // The next call must not overwrite what a slower warp has yet to read.
  __syncthreads();
  return value;
}

// Calls body(item, lane) for this group's share of [0, count). So that a block stays together, a
// group without an item in the last round gets one past the end.
template <class Body>
ANYDEVICE_INLINE void for_each_item(int64_t count, int width, Body body) {
  const int64_t groups = blockDim.x / width;
  for (int64_t first = blockIdx.x * groups; first < count; first += gridDim.x * groups) {
    body(lesser<int64_t>(first + threadIdx.x / width, count),
         static_cast<int>(threadIdx.x % width));
  }
}

}  // namespace anydevice::cuda
