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

  // How many keys, from the first, a query can attend to. Under `causal` the last query is aligned
  // with the last key.
  ANYDEVICE_INLINE int64_t keys_seen_by(int64_t query) const {
    return causal ? greater<int64_t>(0, lesser(keys, query + 1 + keys - queries)) : keys;
  }
};

}  // namespace anydevice
