// Convolution and pooling.

#include "backend/cuda/kernels/product.cuh"

namespace anydevice::cuda {

// As a Slab, for the matrix that has a column for each output of a plane, with the inputs that its
// window covers. That matrix is never stored.
template <class T>
class Patches {
 public:
  static constexpr int kEach = Slab<T>::kEach;

  ANYDEVICE_INLINE Patches(const Window& window, const T* x, int64_t first_output)
      : window_(window), x_(x) {
    const int64_t output =
        lesser<int64_t>(first_output + threadIdx.x % kTile, window.outputs() - 1);
    top_ = static_cast<int>(window.y.position(output / window.x.steps, 0));
    left_ = static_cast<int>(window.x.position(output % window.x.steps, 0));
  }

  // A filter has fewer than 2^31 weights.
  ANYDEVICE_INLINE void fetch(int64_t first_step, int64_t steps) {
    const auto width = static_cast<uint32_t>(window_.x.taps);
    const auto height = static_cast<uint32_t>(window_.y.taps);
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const uint32_t term = static_cast<uint32_t>(first_step) + step(i);
      const int64_t y = top_ + term / width % height * window_.y.dilation;
      const int64_t x = left_ + term % width * window_.x.dilation;
      const int64_t row = term / width / height * window_.y.size + y;
      const bool inside = term < steps && window_.y.has(y) && window_.x.has(x);
      values_[i] = inside ? widen(x_[row * window_.x.size + x]) : 0;
    }
  }

  ANYDEVICE_INLINE void publish(typename Slab<T>::Shared& shared) const {
#pragma unroll
    for (int i = 0; i < kEach; ++i) shared[step(i)][threadIdx.x % kTile] = values_[i];
  }

 private:
  ANYDEVICE_INLINE static int step(int i) { return (i * kThreads + threadIdx.x) / kTile; }

  const Window& window_;
  const T* x_;
  int top_;
  int left_;
  Compute<T> values_[kEach];
};

template <class T>
ANYDEVICE_INLINE void convolve(const ConvParams& p) {
  const MatmulParams& product = p.product;
  tiled<T>(
      product,
      [&](int64_t start, int64_t column) {
        return Patches<T>(p.window, static_cast<const T*>(product.b) + start, column);
      },
      [&](const Loop::Offsets& at, int64_t /*part*/, int64_t row, int64_t column, Compute<T> sum) {
        if (product.bias != nullptr)
          sum += widen(static_cast<const T*>(product.bias)[at.of[3] + row]);
        static_cast<T*>(product.out)[at.of[0] + row * product.n + column] =
            narrow<T>(activate(product.activation, sum));
      });
}

// A thread makes one output.
template <class T>
ANYDEVICE_INLINE void fold_planes(const PlanewiseParams& p) {
  using C = Compute<T>;
  const Window& w = p.window;
  for_each_index(p.planes * w.outputs(), [&](int64_t i) {
    const int64_t plane = i / w.outputs();
    const int64_t filter = plane % p.channels;
    const int64_t row = i / w.x.steps % w.y.steps;
    const int64_t column = i % w.x.steps;
    const T* input = static_cast<const T*>(p.x) + plane / p.multiplier * w.inputs();
    C result = p.bias != nullptr ? widen(static_cast<const T*>(p.bias)[filter]) : 0;
    bool is_first = true;
#pragma unroll 1
    for (int64_t tap_y = 0; tap_y < w.y.taps; ++tap_y) {
      const int64_t y = w.y.position(row, tap_y);
#pragma unroll 1
      for (int64_t tap_x = 0; tap_x < w.x.taps; ++tap_x) {
        const int64_t x = w.x.position(column, tap_x);
        const bool inside = w.y.has(y) && w.x.has(x);
        if (!inside && p.fold != Fold::Weighted) continue;
        const C value = inside ? widen(input[y * w.x.size + x]) : 0;
        if (p.fold == Fold::Weighted) {
          const int64_t tap = (filter * w.y.taps + tap_y) * w.x.taps + tap_x;
          result += value * widen(static_cast<const T*>(p.weight)[tap]);
        } else if (p.fold == Fold::Mean) {
          result += value;
        } else if (is_first || value > result ||
                   value != value) {  // NOLINT(misc-redundant-expression)
          result = value;
        }
        is_first = false;
      }
    }
    if (p.fold == Fold::Mean) result /= static_cast<C>(w.taps());
    static_cast<T*>(p.out)[i] = narrow<T>(activate(p.activation, result));
  });
}

#define ANYDEVICE_DEFINE(suffix, T)                                             \
  ANYDEVICE_KERNEL(convolve_##suffix, kThreads, ConvParams) { convolve<T>(p); } \
  ANYDEVICE_KERNEL(fold_planes_##suffix, kThreads, PlanewiseParams) { fold_planes<T>(p); }
ANYDEVICE_FLOATS(ANYDEVICE_DEFINE)

}  // namespace anydevice::cuda
