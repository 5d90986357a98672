// One product with chosen experts. CUDA kernels include this too.
#pragma once

#include "ops/loop.h"

#ifndef __CUDACC_RTC__
#include "ops/call.h"
#endif

namespace anydevice {

// A pair is a row of x with one of its experts, and has one row of the output.
struct ExpertsSizes {
  int64_t pairs;
  // The pairs that share a row of x.
  int64_t sharing;
  int64_t experts;
  int64_t n;
  int64_t k;
  const int64_t* chosen;
  const int64_t* order;

  // The pair that has this place in the order of the work.
  ANYDEVICE_INLINE int64_t pair_at(int64_t place) const {
    return order != nullptr ? order[place] : place;
  }
  // The number of the first row of the pair's expert, among all the experts' rows.
  ANYDEVICE_INLINE int64_t first_row_of(int64_t pair) const {
    return position_within(chosen[pair], experts) * n;
  }
};

#ifndef __CUDACC_RTC__
ANYDEVICE_INLINE ExpertsSizes sizes_of(const ExpertsCall& call) {
  return {call.chosen.numel(),
          call.out.size(1) / call.x.size(1),
          call.experts,
          call.out.size(2),
          call.x.size(2),
          call.chosen.data<int64_t>(),
          static_cast<const int64_t*>(data_of(call.order))};
}
#endif

}  // namespace anydevice
