// One call of the gated delta rule, on a device that has addresses. CUDA kernels include this too.
//
// Each column of a head's state changes by itself. A step decays it, corrects it so that it gives
// more nearly the value for the key, and reads it with the query.
#pragma once

#include "ops/scalar.h"

#ifndef __CUDACC_RTC__
#include "ops/call.h"
#endif

namespace anydevice {

struct DeltaRuleParams {
  const float* q;
  const float* k;
  const float* v;
  const float* gates;
  float* state;
  float* out;
  // Of the whole batch.
  int64_t heads;
  // The heads that share their queries and keys.
  int64_t sharing;
  int64_t length;
  int64_t key_size;
  int64_t value_size;
  float scale;
};

#ifndef __CUDACC_RTC__
ANYDEVICE_INLINE DeltaRuleParams params_of(const DeltaRuleCall& c) {
  return {c.q.data<float>(),
          c.k.data<float>(),
          c.v.data<float>(),
          c.gates.data<float>(),
          c.state.data<float>(),
          c.out.data<float>(),
          c.v.size(0) * c.v.size(1),
          c.v.size(1) / c.k.size(1),
          c.v.size(2),
          c.k.size(3),
          c.v.size(3),
          static_cast<float>(c.scale)};
}
#endif

}  // namespace anydevice
