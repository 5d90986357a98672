// Attention of any dtype and size, with an online softmax. A block takes kQueries queries through
// the keys, a warp's worth at a time, with the tiles in shared memory. A lane has one key while
// scoring and two columns of the values while summing, for each of its warp's queries.

#include "backend/cuda/kernels/attention.cuh"
#include "ops/long_sum.h"

namespace anydevice::cuda {

inline constexpr int kOwnQueries = kQueries / (kAttentionThreads / kWarp);
inline constexpr int kOwnColumns = kValueColumns / kWarp;
static_assert(kQueries == kWarp);
// Sums are carried after this many keys; see ops/long_sum.h.
inline constexpr int kKeysPerCarry = 256;
// Stands for the weight of a masked key. Zero would not do: times a NaN in padding, it is NaN.
inline constexpr int kMasked = -1;

template <class T>
struct Head {
  using C = Compute<T>;
  const AttentionParams& p;
  int64_t batch;
  int64_t head;
  int64_t length = p.keys_of(batch);

  // Copies a warp's worth of rows from (row, column), with zeros past (rows, columns).
  template <class Element, int kColumns, int kPitch>
  ANYDEVICE_INLINE void stage(C (&tile)[kWarp][kPitch], const void* data, const Heads& from,
                              int64_t from_head, int64_t row, int64_t rows, int64_t column,
                              int64_t columns) const {
#pragma unroll 4
    for (int i = threadIdx.x; i < kWarp * kColumns; i += kAttentionThreads) {
      const int64_t r = row + i / kColumns;
      const int64_t c = column + i % kColumns;
      tile[i / kColumns][i % kColumns] =
          r < rows && c < columns
              ? widen(static_cast<const Element*>(data)[from.offset(batch, from_head, r, c)])
              : 0;
    }
  }

  // The score, scaled and masked.
  ANYDEVICE_INLINE C score(C product, int64_t query, int64_t key) const {
    const bool is_seen =
        key >= p.first_key_of(query, length) && key < p.keys_seen_by(query, length);
    if (query >= p.queries || !is_seen) return -infinity<C>();
    const C plain = scaled(p, product);
    if (!p.has_mask) return plain;
    const int64_t at = p.mask.offset(batch, head, query, key);
    return biased(plain, with_mask<T>(p, [=](auto bias_at) { return bias_at(at); }));
  }

  // Whether each result that the tile has now is finite. The whole block must call this.
  ANYDEVICE_INLINE bool is_finite(int64_t first_query, int64_t first_column) const {
    const int64_t column = lesser(first_column + threadIdx.x % kValueColumns, p.value_size - 1);
    // Zero times anything else is NaN.
    C zero = 0;
#pragma unroll
    for (int row = 0; row < kQueries; row += kAttentionThreads / kValueColumns) {
      const int64_t query = lesser(first_query + row + threadIdx.x / kValueColumns, p.queries - 1);
      zero +=
          0 * widen(static_cast<const T*>(p.data.out)[p.out.offset(batch, head, query, column)]);
    }
    return across_team(zero, kAttentionThreads, [](C a, C b) { return a + b; }) == 0;
  }
};

// KV is the type of the keys and values.
template <class KV, class T>
ANYDEVICE_INLINE void attention_tile(const Head<T>& own, int64_t first_query,
                                     int64_t first_column) {
  using C = Compute<T>;
  const AttentionParams& p = own.p;
  if (kIsHalf<T> && p.repairs && own.is_finite(first_query, first_column)) return;
  // `left` holds queries and then weights. The padding puts a column of keys in different banks.
  __shared__ C left[kWarp][kWarp];
  __shared__ C keys[kWarp][kWarp + 1];
  __shared__ C values[kWarp][kValueColumns];
  const int lane = threadIdx.x % kWarp;
  const int first_row = threadIdx.x / kWarp * kOwnQueries;
  C largest[kOwnQueries];
  // For each query, the sums of its columns, and last the total of this lane's weights.
  C sums[kOwnQueries][kOwnColumns + 1] = {};
  C carried[kOwnQueries][kOwnColumns + 1] = {};
#pragma unroll
  for (C& value : largest) value = -infinity<C>();

  const int64_t shared_head = own.head / p.group;
  const int64_t end = p.keys_seen_by(first_query + kQueries - 1, own.length);
  const int64_t first = p.first_key_of(first_query, own.length);
  for (int64_t key = first; key < end; key += kWarp) {
    C products[kOwnQueries] = {};
    for (int64_t column = 0; column < p.key_size; column += kWarp) {
      own.template stage<T, kWarp>(left, p.data.q, p.q, own.head, first_query, p.queries, column,
                                   p.key_size);
      own.template stage<KV, kWarp>(keys, p.data.k, p.k, shared_head, key, end, column, p.key_size);
      __syncthreads();
      const int width = static_cast<int>(lesser<int64_t>(kWarp, p.key_size - column));
      for (int i = 0; i < width; ++i) {
#pragma unroll
        for (int row = 0; row < kOwnQueries; ++row)
          products[row] += left[first_row + row][i] * keys[lane][i];
      }
      __syncthreads();
    }
    own.template stage<KV, kValueColumns>(values, p.data.v, p.v, shared_head, key, end,
                                          first_column, p.value_size);
#pragma unroll
    for (int row = 0; row < kOwnQueries; ++row) left[first_row + row][lane] = products[row];
    // One row at a time, the bounds and the cap of doubles fit in the registers.
#pragma unroll 1
    for (int row = first_row; row < first_row + kOwnQueries; ++row)
      left[row][lane] = own.score(left[row][lane], first_query + row, key + lane);
#pragma unroll
    for (int row = 0; row < kOwnQueries; ++row) {
      const C score = left[first_row + row][lane];
      const C top =
          fmax(largest[row], across_team(score, kWarp, [](C a, C b) { return fmax(a, b); }));
      const C shift = shift_for(top);
      const C factor = exp(largest[row] - shift);
      const C weight = exp(score - shift);
      left[first_row + row][lane] = score == -infinity<C>() ? kMasked : weight;
      largest[row] = top;
#pragma unroll
      for (int i = 0; i <= kOwnColumns; ++i) {
        sums[row][i] *= factor;
        carried[row][i] *= factor;
        if ((key - first) % kKeysPerCarry == 0) carry(carried[row][i], sums[row][i]);
      }
      sums[row][kOwnColumns] += weight;
    }
    __syncthreads();
    const int height = static_cast<int>(lesser<int64_t>(kWarp, end - key));
    for (int i = 0; i < height; ++i) {
#pragma unroll
      for (int at = 0; at < kOwnQueries * kOwnColumns; ++at) {
        const C weight = left[first_row + at / kOwnColumns][i];
        const C value = values[i][at % kOwnColumns * kWarp + lane];
        if (weight != kMasked) sums[at / kOwnColumns][at % kOwnColumns] += weight * value;
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int row = 0; row < kOwnQueries; ++row) {
    const C weights = across_team(carried[row][kOwnColumns] + sums[row][kOwnColumns], kWarp,
                                  [](C a, C b) { return a + b; });
    const C total = with_sink(p, own.head, largest[row], weights);
    const int64_t query = first_query + first_row + row;
#pragma unroll
    for (int i = 0; i < kOwnColumns; ++i) {
      const int64_t column = first_column + i * kWarp + lane;
      if (query >= p.queries || column >= p.value_size) continue;
      static_cast<T*>(p.data.out)[p.out.offset(own.batch, own.head, query, column)] =
          narrow<T>(total == 0 ? 0 : (carried[row][i] + sums[row][i]) / total);
    }
  }
}

template <class T, class KV = T>
ANYDEVICE_INLINE void attention(const AttentionParams& p) {
  const int64_t across = ceil_div(p.value_size, kValueColumns);
  const int64_t down = ceil_div(p.queries, kQueries);
  for (int64_t tile = blockIdx.x; tile < p.batch * p.heads * down * across; tile += gridDim.x) {
    const int64_t head = tile / across / down;
    attention_tile<KV>(Head<T>{p, head / p.heads, head % p.heads}, tile / across % down * kQueries,
                       tile % across * kValueColumns);
  }
}

#define ANYDEVICE_DEFINE(suffix, T) \
  ANYDEVICE_KERNEL(attention_##suffix, kAttentionThreads, AttentionParams) { attention<T>(p); }
ANYDEVICE_FLOATS(ANYDEVICE_DEFINE)
ANYDEVICE_KERNEL(attention_f32_f16, kAttentionThreads, AttentionParams) {
  attention<float, Float16>(p);
}
ANYDEVICE_KERNEL(attention_f32_bf16, kAttentionThreads, AttentionParams) {
  attention<float, BFloat16>(p);
}

}  // namespace anydevice::cuda
