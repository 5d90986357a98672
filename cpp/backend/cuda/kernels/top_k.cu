// The k best values of each row, in order. `sort` is this with every value wanted.
//
// A block takes a stretch of a row, finds its best k by radix selection, and sorts them into a run.
// Later launches merge a row's runs, several at a time, and keep the best k of each merger.
// T is an unsigned integer of the elements' size. The best has the highest key, and then the lowest
// position.

#include "backend/cuda/kernels/team.cuh"

namespace anydevice::cuda {

template <class T>
using Key = If<sizeof(T) == 8, uint64_t, uint32_t>;

// Puts an element at `place` of a run of `p.to`, or of the result if that has only one.
template <class T>
ANYDEVICE_INLINE void emit(const TopKParams& p, int64_t row, int64_t run, int64_t place, Key<T> key,
                           int64_t position) {
  if (p.to.count > 1) {
    const int64_t at = p.to.start(row, run) + place;
    static_cast<Key<T>*>(p.to.keys)[at] = key;
    p.to.positions[at] = position;
    return;
  }
  const Loop::Offsets at = p.rows.at(p.first_row + row);
  if (p.values != nullptr) {
    static_cast<T*>(p.values)[at.of[0] + place * p.row.stride[0]] =
        static_cast<const T*>(p.in)[at.of[1] + position * p.row.stride[1]];
  }
  if (p.indices != nullptr) p.indices[at.of[2] + place * p.row.stride[2]] = position;
}

inline constexpr int kBins = 256;

struct Cut {
  int bin;
  // How many of that bin's elements are wanted, and whether that is all of them.
  int wanted;
  bool whole;
};

// The first warp finds the bin that holds the `wanted`-th element from the top.
ANYDEVICE_INLINE void find_cut(const uint32_t (&counts)[kBins], int wanted, Cut& cut) {
  constexpr int kEach = kBins / kWarp;
  const int lane = threadIdx.x;
  int total = 0;
  for (int i = 0; i < kEach; ++i) total += counts[lane * kEach + i];
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const int other = exchange(total, distance);
    if ((lane & distance) == 0) wanted -= other;
    total += other;
  }
  for (int bin = lane * kEach + kEach - 1; bin >= lane * kEach; --bin) {
    const int count = counts[bin];
    if (wanted > 0 && wanted <= count) cut = {bin, wanted, wanted == count};
    wanted -= count;
  }
}

// The position in the stretch of a thread's i-th element.
ANYDEVICE_INLINE int own_position(int i) { return i * blockDim.x + threadIdx.x; }

// Which of this thread's elements are among the block's best `wanted`. The result and `open`, the
// elements that it has, are sets with one bit for each.
template <class T>
ANYDEVICE_INLINE uint32_t select(const Key<T> (&keys)[kSortEach], uint32_t open, int wanted) {
  __shared__ uint32_t counts[kBins];
  __shared__ Cut cut;
  uint32_t chosen = 0;
  // The key's bytes decide, and then the position's two.
#pragma unroll 1
  for (int which = sizeof(T) + 1;; --which) {
    const auto digit = [&](int i) -> int {
      return (which >= 2 ? keys[i] >> (8 * which - 16) : ~own_position(i) >> (8 * which)) & 255;
    };
    for (int bin = threadIdx.x; bin < kBins; bin += blockDim.x) counts[bin] = 0;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kSortEach; ++i) {
      if ((open >> i & 1) != 0) atomicAdd(&counts[digit(i)], 1U);
    }
    __syncthreads();
    if (threadIdx.x < kWarp) find_cut(counts, wanted, cut);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kSortEach; ++i) {
      if (digit(i) > cut.bin) chosen |= open & 1U << i;
      if (digit(i) != cut.bin) open &= ~(1U << i);
    }
    if (cut.whole) return chosen | open;
    wanted = cut.wanted;
  }
}

// A bitonic sort, best first, of a power of two of them.
template <class K>
ANYDEVICE_INLINE void sort(K* keys, uint16_t* positions, int count) {
  for (int length = 2; length <= count; length *= 2) {
    for (int gap = length / 2; gap > 0; gap /= 2) {
      for (int pair = threadIdx.x; pair < count / 2; pair += blockDim.x) {
        const int first = 2 * pair - (pair & (gap - 1));
        const K a = keys[first];
        const K b = keys[first + gap];
        const uint16_t i = positions[first];
        const uint16_t j = positions[first + gap];
        if ((a != b ? a < b : i > j) != ((first & length) == 0)) continue;
        keys[first] = b;
        keys[first + gap] = a;
        positions[first] = j;
        positions[first + gap] = i;
      }
      __syncthreads();
    }
  }
}

template <class T>
ANYDEVICE_INLINE void make_runs(const TopKParams& p) {
  __shared__ uint32_t collected;
  auto* best = dynamic_shared<Key<T>>();
  auto* positions = reinterpret_cast<uint16_t*>(best + p.room);
  for (int64_t item = blockIdx.x; item < p.count * p.to.count; item += gridDim.x) {
    const int64_t row = item / p.to.count;
    const int64_t run = item % p.to.count;
    const int64_t first = run * p.to.span;
    const int size = static_cast<int>(lesser(p.to.span, p.row.size - first));
    const int wanted = static_cast<int>(lesser<int64_t>(p.k, size));
    const T* in = static_cast<const T*>(p.in) + p.rows.at(p.first_row + row).of[1];
    Key<T> keys[kSortEach];
    uint32_t own = 0;
#pragma unroll
    for (int i = 0; i < kSortEach; ++i) {
      keys[i] = p.order.key(in[(first + lesser(own_position(i), size - 1)) * p.row.stride[1]]);
      own |= own_position(i) < size ? 1U << i : 0;
    }
    // The padding loses to every element.
    for (int i = wanted + threadIdx.x; i < p.room; i += blockDim.x) {
      best[i] = 0;
      positions[i] = kHighest<uint16_t>;
    }
    if (threadIdx.x == 0) collected = 0;
    if (wanted < size) own = select<T>(keys, own, wanted);
#pragma unroll
    for (int i = 0; i < kSortEach; ++i) {
      if ((own >> i & 1) == 0) continue;
      const int slot = wanted < size ? atomicAdd(&collected, 1U) : own_position(i);
      best[slot] = keys[i];
      positions[slot] = own_position(i);
    }
    __syncthreads();
    sort(best, positions, p.room);
    for (int i = threadIdx.x; i < wanted; i += blockDim.x)
      emit<T>(p, row, run, i, best[i], first + positions[i]);
    __syncthreads();
  }
}

// A thread takes an element, and counts those that come before it in each run of its merger.
template <class T>
ANYDEVICE_INLINE void merge_runs(const TopKParams& p) {
  const Runs& from = p.from;
  const auto* keys = static_cast<const Key<T>*>(from.keys);
  const auto length_of = [&](int64_t run) {
    return lesser(from.length, p.row.size - run * from.span);
  };
  const int64_t merged = p.to.span / from.span;
  for_each_index(p.count * from.count * from.length, [&](int64_t at) {
    const int64_t row = at / from.length / from.count;
    const int64_t run = at / from.length % from.count;
    int64_t place = at % from.length;
    if (place >= length_of(run)) return;
    const Key<T> key = keys[at];
    const int64_t first = run / merged * merged;
    const int64_t end = lesser(first + merged, from.count);
    for (int64_t other = first; other < end && place < p.k; ++other) {
      const Key<T>* others = keys + from.start(row, other);
      int64_t low = 0;
      for (int64_t high = other == run ? 0 : length_of(other); low < high;) {
        const int64_t middle = (low + high) >> 1;
        // An earlier run has the lower positions, and wins a tie.
        if (others[middle] > key || (others[middle] == key && other < run)) {
          low = middle + 1;
        } else {
          high = middle;
        }
      }
      place += low;
    }
    if (place < p.k) emit<T>(p, row, run / merged, place, key, from.positions[at]);
  });
}

#define ANYDEVICE_DEFINE(suffix, T)                                                              \
  ANYDEVICE_RESIDENT_KERNEL(make_runs_##suffix, kRowThreads, 2, TopKParams) { make_runs<T>(p); } \
  ANYDEVICE_KERNEL(merge_runs_##suffix, kThreads, TopKParams) { merge_runs<T>(p); }
ANYDEVICE_SIZES(ANYDEVICE_DEFINE)

}  // namespace anydevice::cuda
