// What the kernels of matrix products share.
#pragma once

#include "backend/cuda/kernels/functions.cuh"
#include "backend/cuda/kernels/team.cuh"
#include "ops/long_sum.h"

namespace anydevice::cuda {

template <class T>
ANYDEVICE_INLINE Compute<T> element(const void* data, int64_t start, Strides strides, int64_t row,
                                    int64_t column) {
  return widen(static_cast<const T*>(data)[start + row * strides.row + column * strides.column]);
}

template <class T>
ANYDEVICE_INLINE void write_result(const MatmulParams& p, int64_t start, int64_t row,
                                   int64_t column, Compute<T> sum) {
  if (p.bias != nullptr) sum += widen(static_cast<const T*>(p.bias)[column]);
  const int64_t at = start + row * p.out_strides.row + column * p.out_strides.column;
  static_cast<T*>(p.out)[at] = narrow<T>(activate(p.activation, sum));
}

// Where one part's sums go, if there are several.
ANYDEVICE_INLINE float* partial_sums(const MatmulParams& p, int64_t part) {
  return static_cast<float*>(p.out) + part * p.batches * p.m * p.n;
}

// Sums are carried after this many terms; see ops/long_sum.h.
inline constexpr int kTermsPerCarry = 256;

inline constexpr int kDepth = 16;
// Each thread computes a square of this side.
inline constexpr int kSide = 4;
static_assert(kTile * kTile == kThreads * kSide * kSide);

// One thread's part of kDepth steps of kTile lines, where a line is a row of a or a column of b.
template <class T>
class Slab {
 public:
  using C = Compute<T>;
  static constexpr int kEach = kTile * kDepth / kThreads;
  // The padding spreads a column over the banks, and keeps rows 16-byte aligned.
  using Shared = C[kDepth][kTile + 4];

  // `strides.row` is from line to line.
  ANYDEVICE_INLINE Slab(const void* data, int64_t start, Strides strides, int64_t lines)
      : data_(static_cast<const T*>(data) + start),
        strides_(strides),
        lines_(static_cast<int>(lesser<int64_t>(lines, kTile))) {}

  ANYDEVICE_INLINE void fetch(int64_t first_step, int64_t steps) {
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const bool inside = line(i) < lines_ && first_step + step(i) < steps;
      values_[i] = inside ? element<T>(data_, 0, strides_, line(i), first_step + step(i)) : 0;
    }
  }

  ANYDEVICE_INLINE void publish(Shared& shared) const {
#pragma unroll
    for (int i = 0; i < kEach; ++i) shared[step(i)][line(i)] = values_[i];
  }

 private:
  // Neighbouring threads read neighbouring addresses.
  ANYDEVICE_INLINE int line(int i) const {
    return strides_.column == 1 ? (i * kThreads + threadIdx.x) / kDepth : threadIdx.x % kTile;
  }
  ANYDEVICE_INLINE int step(int i) const {
    return strides_.column == 1 ? threadIdx.x % kDepth : (i * kThreads + threadIdx.x) / kTile;
  }

  const T* data_;
  Strides strides_;
  int lines_;
  C values_[kEach];
};

// slab_of_b(start, column) gives the slab of b for the tile that starts at that column, and
// write(the product's offsets, part, row, column, sum) finishes a result.
template <class T, class SlabOfB, class Write>
ANYDEVICE_INLINE void tiled(const MatmulParams& p, SlabOfB slab_of_b, Write write) {
  using C = Compute<T>;
  alignas(16) __shared__ typename Slab<T>::Shared left;
  alignas(16) __shared__ typename Slab<T>::Shared right;
  // Where a tile's results go waits here, since the loop over slabs has no registers to spare.
  __shared__ struct {
    Loop::Offsets at;
    int64_t part, row, column;
  } place;
  const int own_row = threadIdx.x / (kTile / kSide) * kSide;
  const int own_column = threadIdx.x % (kTile / kSide) * kSide;
  const int64_t across = ceil_div(p.n, kTile);
  const int64_t down = ceil_div(p.m, kTile);
  for (int64_t tile = blockIdx.x; tile < p.parts * p.batches * down * across; tile += gridDim.x) {
    const Loop::Offsets at = p.batch.at(tile / across / down / p.parts);
    const int64_t part = tile / across / down % p.parts;
    const int64_t begin = part * p.part_length;
    const int64_t end = p.parts > 1 ? lesser(p.k, begin + p.part_length) : p.k;
    const int64_t row = tile / across % down * kTile;
    const int64_t column = tile % across * kTile;
    Slab<T> a(p.a, at.of[1] + row * p.a_strides.row, p.a_strides, p.m - row);
    auto b = slab_of_b(at.of[2], column);
    const bool has_results = row + own_row < p.m && column + own_column < p.n;
    if (threadIdx.x == 0) place = {at, part, row, column};
    __syncthreads();
    C sums[kSide][kSide] = {};
    C carried[kSide][kSide] = {};
    a.fetch(begin, end);
    b.fetch(begin, end);
    for (int64_t first = begin; first < end; first += kDepth) {
      a.publish(left);
      b.publish(right);
      __syncthreads();
      // The next slabs are on their way while these are multiplied.
      a.fetch(first + kDepth, end);
      b.fetch(first + kDepth, end);
      if (has_results) {
#pragma unroll
        for (int step = 0; step < kDepth; ++step) {
          const auto x = load_pack<kSide>(&left[step][own_row], 1, kSide, true);
          const auto y = load_pack<kSide>(&right[step][own_column], 1, kSide, true);
#pragma unroll
          for (int i = 0; i < kSide * kSide; ++i)
            sums[i / kSide][i % kSide] += x.of[i / kSide] * y.of[i % kSide];
        }
        if ((first + kDepth) % kTermsPerCarry == 0) {
#pragma unroll
          for (int i = 0; i < kSide * kSide; ++i)
            carry(carried[i / kSide][i % kSide], sums[i / kSide][i % kSide]);
        }
      }
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < kSide * kSide; ++i) {
      const int64_t r = place.row + own_row + i / kSide;
      const int64_t c = place.column + own_column + i % kSide;
      const C sum = carried[i / kSide][i % kSide] + sums[i / kSide][i % kSide];
      if (r < p.m && c < p.n) write(place.at, place.part, r, c, sum);
    }
    __syncthreads();
  }
}

template <class T, class SlabOfB>
ANYDEVICE_INLINE void tiled(const MatmulParams& p, SlabOfB slab_of_b) {
  tiled<T>(p, slab_of_b,
           [&](const Loop::Offsets& at, int64_t part, int64_t row, int64_t column, Compute<T> sum) {
             if (p.parts == 1) return write_result<T>(p, at.of[0], row, column, sum);
             partial_sums(p, part)[at.of[0] + row * p.n + column] = static_cast<float>(sum);
           });
}

}  // namespace anydevice::cuda
