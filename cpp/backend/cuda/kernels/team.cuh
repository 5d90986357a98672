// Combining one value from each thread of a team; see backend/gpu_common/work.h.
#pragma once

#include "backend/cuda/kernels/pack.cuh"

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

// Gives each lane the combination of `width` neighbours' values. The whole warp must call this.
template <class V, class Merge>
ANYDEVICE_INLINE V across_lanes(V value, int width, Merge merge) {
  for (int distance = width / 2; distance > 0; distance /= 2) {
    value = merge(value, exchange(value, distance));
  }
  return value;
}

// Gives each thread the combination of its team's values. The whole block must call this.
template <class V, class Merge>
ANYDEVICE_INLINE V across_team(V value, int width, Merge merge) {
  __shared__ V by_warp[kWarp];
  value = across_lanes(value, lesser(width, int{kWarp}), merge);
  if (width <= kWarp) return value;
  if (threadIdx.x % kWarp == 0) by_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = by_warp[0];
  for (int warp = 1; warp < width / kWarp; ++warp) value = merge(value, by_warp[warp]);
  // The next call must not overwrite what a slower warp has yet to read.
  __syncthreads();
  return value;
}

// Calls body(item, lane) for this team's share of [0, count). So that a block stays together, a
// team without an item in the last round gets one past the end.
template <class Body>
ANYDEVICE_INLINE void for_each_item(int64_t count, int width, Body body) {
  const int64_t teams = blockDim.x / width;
  for (int64_t first = blockIdx.x * teams; first < count; first += gridDim.x * teams) {
    body(lesser<int64_t>(first + threadIdx.x / width, count),
         static_cast<int>(threadIdx.x % width));
  }
}

}  // namespace anydevice::cuda
