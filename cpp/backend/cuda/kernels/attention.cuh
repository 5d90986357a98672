// What the attention kernels share.
#pragma once

#include "backend/cuda/kernels/team.cuh"

namespace anydevice::cuda {

// Returns body(bias_at), where bias_at(i) is what element i of the mask adds to a score. There is a
// mask. T is the type of the queries.
template <class T, class Body>
ANYDEVICE_INLINE auto with_mask(const AttentionParams& p, Body body) {
  using C = Compute<T>;
  const void* mask = p.data.mask;
  if (p.mask_dtype == DType::Bool) {
    return body([=](int64_t i) {
      return static_cast<const uint8_t*>(mask)[i] != 0 ? C{0} : -infinity<C>();
    });
  }
  if (!kIsHalf<T> || p.mask_dtype == DType::Float32)
    return body([=](int64_t i) { return static_cast<const C*>(mask)[i]; });
  return body([=](int64_t i) { return widen(static_cast<const T*>(mask)[i]); });
}

// A masked score is minus infinity, even if its key holds a NaN.
template <class C>
ANYDEVICE_INLINE C biased(C score, C bias) {
  return bias == -infinity<C>() ? bias : score + bias;
}

// What to subtract from scores before their exponentials. A row with nothing to attend to yet must
// not subtract an infinity from itself.
template <class C>
ANYDEVICE_INLINE C shift_for(C largest) {
  return largest == -infinity<C>() ? 0 : largest;
}

// A product of a query and a key, scaled and capped.
template <class C>
ANYDEVICE_INLINE C scaled(const AttentionParams& p, C product) {
  if (p.softcap == 0) return product * static_cast<C>(p.scale);
  return static_cast<C>(p.softcap) * tanh(product * static_cast<C>(p.scale_over_cap));
}

// The total of a whole row's weights, with its head's sink.
template <class C>
ANYDEVICE_INLINE C with_sink(const AttentionParams& p, int64_t head, C largest, C total) {
  return p.sinks == nullptr || total == 0 ? total : total + exp(p.sinks[head] - largest);
}

// The heads of a group share their keys, so a kernel can take all their queries as the rows of one
// matrix, and read the keys once. This is one such row.
struct QueryRow {
  int64_t batch;
  int64_t head;
  int64_t query;

  ANYDEVICE_INLINE int64_t offset_in(const Heads& heads) const {
    return heads.offset(batch, head, query, 0);
  }
};

// A block's work: some neighbouring rows, and one part of their keys.
struct Share {
  const AttentionParams& p;
  int64_t batch;
  int64_t key_head;
  int64_t first_row;
  int rows;
  int64_t part;
  int64_t length;
  int64_t first_key;
  int64_t end_key;

  ANYDEVICE_INLINE static int64_t count(const AttentionParams& p, int most_rows) {
    return p.batch * (p.heads / p.group) * p.parts * ceil_div(p.queries * p.group, most_rows);
  }

  // The last rows come first, since under `causal` they take the longest.
  ANYDEVICE_INLINE Share(const AttentionParams& params, int64_t number, int most_rows) : p(params) {
    const int64_t down = ceil_div(p.queries * p.group, most_rows);
    first_row = (down - 1 - number % down) * most_rows;
    rows = static_cast<int>(lesser<int64_t>(most_rows, p.queries * p.group - first_row));
    part = number / down % p.parts;
    key_head = number / down / p.parts % (p.heads / p.group);
    batch = number / down / p.parts / (p.heads / p.group);
    length = p.keys_of(batch);
    const int64_t span = p.span_of(length);
    const int64_t part_length =
        length == p.keys ? p.part_length : round_up(ceil_div(span, p.parts), p.part_step);
    const int64_t start = length - span + part * part_length;
    first_key = greater(start, p.first_key_of(row(0).query, length));
    end_key = lesser(start + part_length, p.keys_seen_by(row(rows - 1).query, length));
  }

  // Past the last row, this gives that one again.
  ANYDEVICE_INLINE QueryRow row(int i) const {
    const int64_t number = first_row + lesser(i, rows - 1);
    const int64_t query = number / p.group;
    return {batch, key_head * p.group + number - query * p.group, query};
  }

  ANYDEVICE_INLINE int64_t begin_for(const QueryRow& row) const {
    return p.first_key_of(row.query, length);
  }

  // The first of a row's later keys that it has no score for in this part.
  ANYDEVICE_INLINE int64_t end_for(const QueryRow& row) const {
    return lesser(end_key, p.keys_seen_by(row.query, length));
  }
};

// Where a row has several parts, each leaves these floats for the kernel that merges them: its
// largest score, the total of its weights, and then its weighted sum of each column.
ANYDEVICE_INLINE float* partial_of(const AttentionParams& p, const QueryRow& row, int64_t part) {
  const int64_t number = (row.batch * p.heads + row.head) * p.queries + row.query;
  return p.partials + (number * p.parts + part) * (kPartialHead + p.value_size);
}

}  // namespace anydevice::cuda
