// Attention for few queries, as in generating a token. It waits on reading the keys and values, so
// those are split among teams and among blocks, and the partial results are merged.
//
// A team takes a key at a time. Each of its lanes has one pack of that key, and of its value.

#include "backend/cuda/kernels/attention.cuh"
#include "ops/long_sum.h"

namespace anydevice::cuda {

// One column of one row, over some of the keys.
struct Partial {
  float largest;
  float total;
  float sum;
};

template <class PartialAt>
ANYDEVICE_INLINE Partial merge(int64_t count, PartialAt partial_at) {
  float largest = -infinity<float>();
#pragma unroll 4
  for (int64_t i = 0; i < count; ++i) largest = fmaxf(largest, partial_at(i).largest);
  LongSum<float> total{0};
  LongSum<float> sum{0};
#pragma unroll 4
  for (int64_t i = 0; i < count; ++i) {
    const Partial partial = partial_at(i);
    const float factor = expf(partial.largest - shift_for(largest));
    total += partial.total * factor;
    sum += partial.sum * factor;
  }
  return {largest, total, sum};
}

template <class T>
ANYDEVICE_INLINE void write_result(const AttentionParams& p, const QueryRow& row, int64_t column,
                                   const Partial& whole) {
  static_cast<T*>(p.data.out)[row.offset_in(p.out) + column * p.out.strides.column] = narrow<T>(
      whole.total == 0 ? 0 : whole.sum / with_sink(p, row.head, whole.largest, whole.total));
}

// What a lane knows of one row.
template <class T>
struct DecodeRow {
  using Values = Pack<float, kDecodePack>;
  Values query;
  int64_t begin;
  int64_t end;
  int64_t mask_start;
  float largest = -infinity<float>();
  float total = 0;
  Values sums = {};

  // Takes in the keys first_key, first_key + apart, and so on.
  ANYDEVICE_INLINE void add(const AttentionParams& p, const Values (&keys)[kDecodeKeys],
                            const Values (&values)[kDecodeKeys], int64_t first_key, int apart) {
    using Scores = Pack<float, kDecodeKeys>;
    Scores scores = {};
#pragma unroll
    for (int i = 0; i < kDecodeKeys * kDecodePack; ++i)
      scores.of[i % kDecodeKeys] +=
          query.of[i / kDecodeKeys] * keys[i % kDecodeKeys].of[i / kDecodeKeys];
    scores = across_lanes(scores, p.width, [](const Scores& a, const Scores& b) {
      return pairwise(a, b, [](float x, float y) { return x + y; });
    });
    scores = each(scores, [&](float product) { return scaled(p, product); });
    if (p.has_mask) {
      with_mask<T>(p, [&](auto bias_at) {
#pragma unroll
        for (int i = 0; i < kDecodeKeys; ++i) {
          const int64_t key = lesser(first_key + i * apart, p.keys - 1);
          scores.of[i] = biased(scores.of[i], bias_at(mask_start + key * p.mask.strides.column));
        }
      });
    }
    float top = largest;
#pragma unroll
    for (int i = 0; i < kDecodeKeys; ++i) {
      const int64_t key = first_key + i * apart;
      if (key < begin || key >= end) scores.of[i] = -infinity<float>();
      top = fmaxf(top, scores.of[i]);
    }
    const float factor = expf(largest - shift_for(top));
    largest = top;
    total *= factor;
    sums = each(sums, [=](float sum) { return sum * factor; });
#pragma unroll
    for (int i = 0; i < kDecodeKeys; ++i) {
      if (scores.of[i] == -infinity<float>()) continue;
      const float weight = expf(scores.of[i] - shift_for(top));
      total += weight;
      sums = pairwise(sums, values[i], [=](float sum, float x) { return sum + weight * x; });
    }
  }
};

// Merges the results of a block's teams.
template <class T>
ANYDEVICE_INLINE void finish(const Share& share, const DecodeRow<T> (&rows)[kDecodeRows]) {
  __shared__ float largest[kDecodeRows][kDecodeThreads];
  __shared__ float total[kDecodeRows][kDecodeThreads];
  alignas(16) __shared__ float sums[kDecodeRows][kDecodeThreads * kDecodePack];
  const AttentionParams& p = share.p;
#pragma unroll
  for (int i = 0; i < kDecodeRows; ++i) {
    largest[i][threadIdx.x] = rows[i].largest;
    total[i][threadIdx.x] = rows[i].total;
    store_pack(&sums[i][threadIdx.x * kDecodePack], 1, kDecodePack, true, rows[i].sums);
  }
  __syncthreads();
  const auto columns = static_cast<int>(p.value_size);
  for (int result = threadIdx.x; result < share.rows * columns; result += kDecodeThreads) {
    const int i = result / columns;
    const int column = result % columns;
    const Partial merged = merge(kDecodeThreads / p.width, [&](int team) {
      const int first = team * p.width;
      return Partial{largest[i][first], total[i][first], sums[i][first * kDecodePack + column]};
    });
    const QueryRow row = share.row(i);
    if (p.parts == 1) {
      write_result<T>(p, row, column, merged);
      continue;
    }
    float* partial = partial_of(p, row, share.part);
    partial[kPartialHead + column] = merged.sum;
    if (column > 0) continue;
    partial[0] = merged.largest;
    partial[1] = merged.total;
  }
  __syncthreads();
}

// KV is the type of the keys and values.
template <class T, class KV>
ANYDEVICE_INLINE void decode(const Share& share) {
  const AttentionParams& p = share.p;
  const int teams = kDecodeThreads / p.width;
  const int column = threadIdx.x % p.width * kDecodePack;
  DecodeRow<T> rows[kDecodeRows];
#pragma unroll
  for (int i = 0; i < kDecodeRows; ++i) {
    const QueryRow row = share.row(i);
    const int64_t stride = p.q.strides.column;
    const T* first = static_cast<const T*>(p.data.q) + row.offset_in(p.q) + column * stride;
    rows[i].query = widen(load_pack<kDecodePack>(first, stride, p.key_size - column, false));
    rows[i].begin = share.begin_for(row);
    rows[i].end = share.end_for(row);
    rows[i].mask_start = row.offset_in(p.mask);
  }
  const auto fetch = [&](const void* data, const Heads& from, int64_t key, int64_t size,
                         bool packed) {
    const int64_t at =
        from.offset(share.batch, share.key_head, lesser(key, share.end_key - 1), column);
    return fetch_pack<kDecodePack>(static_cast<const KV*>(data) + at, from.strides.column,
                                   size - column, packed);
  };
#pragma unroll 1
  for (int64_t first = share.first_key; first < share.end_key; first += teams * kDecodeKeys) {
    const int64_t key = first + threadIdx.x / p.width;
    Fetched<KV, kDecodePack> fetched[2][kDecodeKeys];
#pragma unroll
    for (int i = 0; i < kDecodeKeys; ++i) {
      fetched[0][i] = fetch(p.data.k, p.k, key + i * teams, p.key_size, p.k_packed);
      fetched[1][i] = fetch(p.data.v, p.v, key + i * teams, p.value_size, p.v_packed);
    }
    Pack<float, kDecodePack> keys[kDecodeKeys];
    Pack<float, kDecodePack> values[kDecodeKeys];
#pragma unroll
    for (int i = 0; i < kDecodeKeys; ++i) {
      keys[i] = widen(fetched[0][i]);
      values[i] = widen(fetched[1][i]);
    }
#pragma unroll
    for (int i = 0; i < kDecodeRows; ++i) {
      if (i < share.rows) rows[i].add(p, keys, values, key, teams);
    }
  }
  finish(share, rows);
}

// A thread takes one result.
template <class T>
ANYDEVICE_INLINE void merge_parts(const AttentionParams& p) {
  for_each_index(p.batch * p.heads * p.queries * p.value_size, [&](int64_t result) {
    const int64_t number = result / p.value_size;
    const int64_t column = result % p.value_size;
    const QueryRow row{number / p.queries / p.heads, number / p.queries % p.heads,
                       number % p.queries};
    write_result<T>(p, row, column, merge(p.parts, [&](int64_t part) {
                      const float* partial = partial_of(p, row, part);
                      return Partial{partial[0], partial[1], partial[kPartialHead + column]};
                    }));
  });
}

#define ANYDEVICE_DEFINE_DECODE(suffix, T, KV)                                              \
  ANYDEVICE_KERNEL(decode_##suffix, kDecodeThreads, AttentionParams) {                      \
    for (int64_t item = blockIdx.x; item < Share::count(p, kDecodeRows); item += gridDim.x) \
      decode<T, KV>(Share(p, item, kDecodeRows));                                           \
  }
#define ANYDEVICE_DEFINE(suffix, T)     \
  ANYDEVICE_DEFINE_DECODE(suffix, T, T) \
  ANYDEVICE_KERNEL(merge_parts_##suffix, kThreads, AttentionParams) { merge_parts<T>(p); }
ANYDEVICE_DEFINE(f16, Float16)
ANYDEVICE_DEFINE(bf16, BFloat16)
ANYDEVICE_DEFINE(f32, float)
ANYDEVICE_DEFINE_DECODE(f32_f16, float, Float16)
ANYDEVICE_DEFINE_DECODE(f32_bf16, float, BFloat16)

}  // namespace anydevice::cuda
