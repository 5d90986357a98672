// How a convolution's or a pool's window slides over a plane. CUDA kernels include this too.
#pragma once

#include "ops/loop.h"

#ifndef __CUDACC_RTC__
#include "ops/call.h"
#endif

namespace anydevice {

// One axis. Each size, and each position that this gives, fits in 32 bits.
struct Slide {
  // Of the input, of the window and of the output.
  int64_t size;
  int64_t taps;
  int64_t steps;
  int64_t stride;
  int64_t dilation;
  // The padding before the input.
  int64_t before;

  ANYDEVICE_INLINE int64_t position(int64_t step, int64_t tap) const {
    return step * stride + tap * dilation - before;
  }
  ANYDEVICE_INLINE bool has(int64_t position) const { return position >= 0 && position < size; }
};

struct Window {
  Slide y;
  Slide x;

  ANYDEVICE_INLINE int64_t inputs() const { return y.size * x.size; }
  ANYDEVICE_INLINE int64_t taps() const { return y.taps * x.taps; }
  ANYDEVICE_INLINE int64_t outputs() const { return y.steps * x.steps; }
};

// What a window makes of its taps, where each output plane comes from one input plane.
enum class Fold : uint8_t { Weighted, Largest, Mean };

#ifndef __CUDACC_RTC__
ANYDEVICE_INLINE Window window_of(const ConvCall& c) {
  return {{c.x.size(2), c.weight.size(2), c.out.size(2), c.stride_y, c.dilation_y, c.top},
          {c.x.size(3), c.weight.size(3), c.out.size(3), c.stride_x, c.dilation_x, c.left}};
}

// A pool, or a convolution whose filters each read one channel.
struct Planewise : Call {
  const TensorView& x;
  const TensorView& out;
  const TensorView* weight;
  const TensorView* bias;
  Window window;
  Fold fold;
  Activation activation;

  // The output planes that each input plane gives.
  ANYDEVICE_INLINE int64_t multiplier() const { return out.size(1) / x.size(1); }
};

// With many filters for a channel, a matrix product is faster.
ANYDEVICE_INLINE bool is_planewise(const ConvCall& call) {
  return call.weight.size(1) == 1 && call.out.size(1) <= 4 * call.x.size(1);
}

ANYDEVICE_INLINE Planewise planewise(const ConvCall& c) {
  return {c, c.x, c.out, &c.weight, c.bias, window_of(c), Fold::Weighted, c.activation};
}

constexpr Fold fold_of(OpTag<Op::MaxPool> /*op*/) { return Fold::Largest; }
constexpr Fold fold_of(OpTag<Op::AvgPool> /*op*/) { return Fold::Mean; }

ANYDEVICE_INLINE Planewise planewise(const PoolCall& c) {
  const Window window{{c.x.size(2), c.height, c.out.size(2), c.stride_y, 1, c.top},
                      {c.x.size(3), c.width, c.out.size(3), c.stride_x, 1, c.left}};
  const Fold fold = with_op<Family::Pool, float>(c.op, [](auto op) { return fold_of(op); });
  return {c, c.x, c.out, nullptr, nullptr, window, fold, Activation{}};
}
#endif

}  // namespace anydevice
