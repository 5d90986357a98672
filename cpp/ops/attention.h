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
  // Bool, Float32, or the dtype of the queries.
  DType mask_dtype;
  bool has_mask;
  bool causal;

  // Null if every key counts. It is an address only where the device's memory has those.
  const int64_t* lengths;
  int64_t lengths_stride;

  ANYDEVICE_INLINE int64_t keys_of(int64_t sequence) const {
    if (lengths == nullptr) return keys;
    return greater<int64_t>(0, lesser(keys, lengths[sequence * lengths_stride]));
  }

  // How many of a sequence's `length` keys, from the first, a query can attend to. Under `causal`
  // the last query is aligned with the last of them.
  ANYDEVICE_INLINE int64_t keys_seen_by(int64_t query, int64_t length) const {
    return causal ? greater<int64_t>(0, lesser(length, query + 1 + length - queries)) : length;
  }
};

}  // namespace anydevice
