// One call of rope, for the kernels of every back end. CUDA kernels include this too.
#pragma once

#include "ops/loop.h"

#ifndef __CUDACC_RTC__
#include "ops/loops.h"
#endif

namespace anydevice {

// Operand 0 is the output, operand 1 is x, operand 2 the positions, and operand 3 the frequencies.
struct RopeLoops {
  // From the first feature of a pair to the second.
  Loop::Level partner;
  Loop::Level pairs;
  Loop::Level heads;
  Loop positions;
};

// The argument of a GPU kernel whose device has addresses.
struct RopeParams : RopeLoops {
  // The heads in which one thread turns a pair, with one sine and cosine.
  static constexpr int kHeads = 4;

  void* out;
  const void* x;
  const int64_t* position_values;
  const float* frequencies;
};

#ifndef __CUDACC_RTC__
ANYDEVICE_INLINE RopeLoops loops_of(const RopeCall& call) {
  const TensorView& out = call.out;
  const TensorView& x = call.x;
  const auto features = [&](int64_t size, int64_t apart, int64_t frequencies) {
    return Loop::Level{size, {out.stride(3) * apart, x.stride(3) * apart, 0, frequencies}};
  };
  const int64_t pairs = x.size(3) / 2;
  RopeLoops loops;
  loops.partner = features(2, call.interleaved ? 1 : pairs, 0);
  loops.pairs = features(pairs, call.interleaved && pairs > 1 ? 2 : 1, 1);
  loops.heads = {x.size(1), {out.stride(1), x.stride(1)}};
  wrap(loops.positions,
       {x.size(2), {out.stride(2), x.stride(2), broadcast_stride(call.positions, 1)}});
  wrap(loops.positions,
       {x.size(0), {out.stride(0), x.stride(0), broadcast_stride(call.positions, 2)}});
  merge(loops.positions);
  return loops;
}
#endif

}  // namespace anydevice
