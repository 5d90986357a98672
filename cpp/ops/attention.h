// One call of attention, for the kernels of every back end.
#pragma once

#include "anydevice/dtype.h"
#include "ops/loop.h"

namespace anydevice {

// The layout of a matrix for each batch and head. Strides are in elements.
struct Heads {
  int64_t batch_stride;
  int64_t head_stride;
  Strides strides;

  ANYDEVICE_INLINE int64_t offset(int64_t batch, int64_t head, int64_t row, int64_t column) const {
    return batch * batch_stride + head * head_stride + row * strides.row + column * strides.column;
  }
};

struct AttentionLoops {
  Heads out;
  Heads q;
  Heads k;
  Heads v;
  Heads mask;
  int64_t batch;
  int64_t heads;
  // How many neighbouring query heads share one head of the keys and values.
  int64_t group;
  int64_t queries;
  int64_t keys;
  int64_t key_size;
  int64_t value_size;
  double scale;
  // 0 for none.
  double softcap;
  // Bool, Float32, or the dtype of the queries.
  DType mask_dtype;
  bool has_mask;
  // How far before and after its own position a query attends. They are at most `keys` and
  // `queries`.
  int64_t left;
  int64_t right;
  // Either may be null. They are addresses only where the device's memory has those.
  const float* sinks;
  const int64_t* lengths;
  int64_t lengths_stride;

  ANYDEVICE_INLINE int64_t keys_of(int64_t sequence) const {
    if (lengths == nullptr) return keys;
    return greater<int64_t>(0, lesser(keys, lengths[sequence * lengths_stride]));
  }

  // Of a sequence's `length` keys, the first that a query attends to, and the one after the last.
  // The last query is at the position of the last key.
  ANYDEVICE_INLINE int64_t first_key_of(int64_t query, int64_t length) const {
    return greater<int64_t>(0, query + length - queries - left);
  }
  ANYDEVICE_INLINE int64_t keys_seen_by(int64_t query, int64_t length) const {
    return greater<int64_t>(0, lesser(length, query + length - queries + right + 1));
  }

  // How many of those keys any query attends to. They are the last ones.
  ANYDEVICE_INLINE int64_t span_of(int64_t length) const {
    return length - first_key_of(0, length);
  }

  // Whether some query skips a key that another attends to.
  ANYDEVICE_INLINE bool is_banded() const {
    return queries > 1 && (right < queries - 1 || left < keys - 1);
  }
};

}  // namespace anydevice
