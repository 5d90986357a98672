// The gated delta rule. A task takes a few vectors of one head's columns through every step, so
// that their state stays in the first-level cache.

#include "ops/delta_rule.h"
#include "backend/cpu/host/grain.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/span.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// kVectors vectors from `column`, each of this width.
template <int kVectors, class Width>
void run_columns(const DeltaRuleParams& p, int64_t head, int64_t column, Width width) {
  using V = Vec<float>;
  constexpr int64_t kApart = kLanes<float>;
  float* state = p.state + head * p.key_size * p.value_size + column;
  for (int64_t step = 0; step < p.length; ++step) {
    const int64_t token = head * p.length + step;
    const int64_t keys = (head / p.sharing * p.length + step) * p.key_size;
    const int64_t values = token * p.value_size + column;
    const V retention = splat<V>(p.gates[2 * token]);
    V change[kVectors] = {};
    for (int64_t row = 0; row < p.key_size; ++row) {
      const V key = splat<V>(p.k[keys + row]);
      for (int i = 0; i < kVectors; ++i)
        change[i] = mul_add(load(state + row * p.value_size + i * kApart, width), key, change[i]);
    }
    for (int i = 0; i < kVectors; ++i)
      change[i] =
          (load(p.v + values + i * kApart, width) - change[i] * retention) * p.gates[2 * token + 1];
    V results[kVectors] = {};
    for (int64_t row = 0; row < p.key_size; ++row) {
      const V key = splat<V>(p.k[keys + row]);
      const V query = splat<V>(p.q[keys + row]);
      for (int i = 0; i < kVectors; ++i) {
        float* own = state + row * p.value_size + i * kApart;
        const V changed = mul_add(change[i], key, load(own, width) * retention);
        store(own, changed, width);
        results[i] = mul_add(changed, query, results[i]);
      }
    }
    for (int i = 0; i < kVectors; ++i)
      store(p.out + values + i * kApart, results[i] * p.scale, width);
  }
}

}  // namespace

void compute(const DeltaRuleCall& call) {
  constexpr int kVectors = 4;
  constexpr int64_t kColumns = kVectors * kLanes<float>;
  const DeltaRuleParams p = params_of(call);
  const int64_t across = ceil_div(p.value_size, kColumns);
  const int64_t grain = kGrain / kColumns / p.key_size / p.length + 1;
  call.context.parallel_for(p.heads * across, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task % across * kColumns;
      const bool is_whole = column + kColumns <= p.value_size;
      for_each_vector<float>(is_whole ? kLanes<float> : p.value_size - column,
                             [&](int64_t i, auto width) {
                               if (is_whole)
                                 return run_columns<kVectors>(p, task / across, column, width);
                               run_columns<1>(p, task / across, column + i, width);
                             });
    }
  });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
