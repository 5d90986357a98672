// The gated delta rule. A thread takes one column of one head's state through every step.

#include "backend/cuda/kernels/pack.cuh"
#include "ops/delta_rule.h"

namespace anydevice::cuda {

ANYDEVICE_KERNEL(delta_rule, kThreads, DeltaRuleParams) {
  for_each_index(p.heads * p.value_size, [&](int64_t i) {
    const int64_t head = i / p.value_size;
    const int64_t column = i % p.value_size;
    float* state = p.state + head * p.key_size * p.value_size + column;
    for (int64_t step = 0; step < p.length; ++step) {
      const int64_t token = head * p.length + step;
      const int64_t keys = (head / p.sharing * p.length + step) * p.key_size;
      const float retention = p.gates[2 * token];
      float recalled = 0;
      for (int64_t row = 0; row < p.key_size; ++row)
        recalled += state[row * p.value_size] * p.k[keys + row];
      const float change =
          (p.v[token * p.value_size + column] - recalled * retention) * p.gates[2 * token + 1];
      float result = 0;
      for (int64_t row = 0; row < p.key_size; ++row) {
        const float changed = state[row * p.value_size] * retention + change * p.k[keys + row];
        state[row * p.value_size] = changed;
        result += changed * p.q[keys + row];
      }
      p.out[token * p.value_size + column] = result * p.scale;
    }
  });
}

}  // namespace anydevice::cuda
