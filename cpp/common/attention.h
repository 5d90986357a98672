// One call of attention, for CPU and CUDA kernels.
#pragma once

#include "anydevice/dtype.h"
#include "common/loop.h"

namespace anydevice {

// A matrix for each batch and head. Strides are in elements.
struct Heads {
  void* data;
  int64_t batch_stride;
  int64_t head_stride;
  Strides strides;

  template <class T>
  ANYDEVICE_INLINE T* at(int64_t batch, int64_t head, int64_t row, int64_t column) const {
    return static_cast<T*>(data) + batch * batch_stride + head * head_stride + row * strides.row +
           column * strides.column;
  }
};

struct AttentionPlan {
  Heads out;
  Heads q;
  Heads k;
  Heads v;
  // Its data is null where there is none.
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
  bool causal;

  // How many keys, from the first, a query can attend to. Under `causal` the last query is aligned
  // with the last key.
  ANYDEVICE_INLINE int64_t keys_seen_by(int64_t query) const {
    return causal ? greater<int64_t>(0, lesser(keys, query + 1 + keys - queries)) : keys;
  }
};

}  // namespace anydevice
