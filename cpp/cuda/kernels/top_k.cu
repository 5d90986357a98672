// The k largest values of each row. A block finds the k-th by radix selection, a byte at a time,
// collects those that reach it, and sorts them. `sort` is this with every value wanted. T is an
// unsigned integer of the elements' size.

#include "cuda/kernels/pack.cuh"

namespace anydevice::cuda {

// A value and its position, as one number that is larger for the better one and never ties.
struct Rank {
  uint64_t value;
  uint64_t position;

  ANYDEVICE_INLINE bool operator<(const Rank& other) const {
    return value != other.value ? value < other.value : position < other.position;
  }
  ANYDEVICE_INLINE Rank operator&(const Rank& mask) const {
    return {value & mask.value, position & mask.position};
  }
  // Bytes 15 to 8 are the value's.
  ANYDEVICE_INLINE int byte(int which) const {
    return static_cast<int>((which < 8 ? position : value) >> (which % 8 * 8) & 255);
  }
  ANYDEVICE_INLINE Rank with_byte(int which, uint64_t bits) const {
    bits <<= which % 8 * 8;
    return {value | (which < 8 ? 0 : bits), position | (which < 8 ? bits : 0)};
  }
};

struct Selection {
  // Ranks that reach `floor`, in the bytes of `mask`, are the best k.
  Rank floor;
  Rank mask;
};

template <class T, class RankAt>
ANYDEVICE_INLINE Selection find_floor(const TopKParams& p, RankAt rank_at) {
  __shared__ unsigned long long counts[256];
  __shared__ int found_byte;
  __shared__ int64_t found_wanted;
  Selection found{};
  int64_t wanted = p.k < p.row.size ? p.k : 0;
  for (int which = 7 + sizeof(T); which >= 0 && wanted > 0; --which) {
    if (which < 8 && (p.row.size - 1) >> (8 * which) == 0) continue;
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) counts[bin] = 0;
    __syncthreads();
    for (int64_t i = threadIdx.x; i < p.row.size; i += blockDim.x) {
      const Rank rank = rank_at(i);
      const Rank known = rank & found.mask;
      if (!(known < found.floor) && !(found.floor < known))
        atomicAdd(&counts[rank.byte(which)], 1ULL);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
      int bin = 255;
      for (; bin > 0 && static_cast<int64_t>(counts[bin]) < wanted; --bin) wanted -= counts[bin];
      found_byte = bin;
      // Once a whole bin is wanted, later bytes decide nothing.
      found_wanted = static_cast<int64_t>(counts[bin]) == wanted ? 0 : wanted;
    }
    __syncthreads();
    found = {found.floor.with_byte(which, found_byte), found.mask.with_byte(which, 255)};
    wanted = found_wanted;
  }
  return found;
}

// A bitonic sort, best first, of a power of two of them.
ANYDEVICE_INLINE void sort(Rank* ranks, int64_t count) {
  for (int64_t length = 2; length <= count; length *= 2) {
    for (int64_t gap = length / 2; gap > 0; gap /= 2) {
      for (int64_t pair = threadIdx.x; pair < count / 2; pair += blockDim.x) {
        const int64_t first = 2 * pair - (pair & (gap - 1));
        const Rank a = ranks[first];
        const Rank b = ranks[first + gap];
        if ((a < b) != ((first & length) == 0)) continue;
        ranks[first] = b;
        ranks[first + gap] = a;
      }
      __syncthreads();
    }
  }
}

template <class T>
ANYDEVICE_INLINE void top_k(const TopKParams& p) {
  __shared__ unsigned long long collected;
  Rank* best = static_cast<Rank*>(p.candidates) + blockIdx.x * p.room;
  const int64_t last = p.row.size - 1;
  for (int64_t row = blockIdx.x; row < p.count; row += gridDim.x) {
    const Loop::Offsets at = p.rows.at(row);
    const T* in = static_cast<const T*>(p.in) + at.of[1];
    const auto rank_at = [&](int64_t i) {
      return Rank{p.order.key(in[i * p.row.stride[1]]), static_cast<uint64_t>(last - i)};
    };
    // The padding names a real position, in case the row changes while it is read.
    for (int64_t i = threadIdx.x; i < p.room; i += blockDim.x) best[i] = {};
    if (threadIdx.x == 0) collected = 0;
    __syncthreads();
    const Selection found = find_floor<T>(p, rank_at);
    for (int64_t i = threadIdx.x; i <= last; i += blockDim.x) {
      const Rank rank = rank_at(i);
      if ((rank & found.mask) < found.floor) continue;
      const auto slot = static_cast<int64_t>(atomicAdd(&collected, 1ULL));
      if (slot < p.k) best[slot] = rank;
    }
    __syncthreads();
    sort(best, p.room);
    for (int64_t i = threadIdx.x; i < p.k; i += blockDim.x) {
      const int64_t index = last - static_cast<int64_t>(best[i].position);
      auto* values = static_cast<T*>(p.values);
      if (values != nullptr) values[at.of[0] + i * p.row.stride[0]] = in[index * p.row.stride[1]];
      if (p.indices != nullptr) p.indices[at.of[2] + i * p.row.stride[2]] = index;
    }
    __syncthreads();
  }
}

#define ANYDEVICE_DEFINE(suffix, T) \
  ANYDEVICE_KERNEL(top_k_##suffix, kRowThreads, TopKParams) { top_k<T>(p); }
ANYDEVICE_SIZES(ANYDEVICE_DEFINE)

}  // namespace anydevice::cuda
