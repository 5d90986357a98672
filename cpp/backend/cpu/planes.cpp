// Pools, and convolutions whose filters each read one channel. A task makes some rows of outputs.

#include "backend/cpu/planes.h"

#include "backend/cpu/gemm.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/map.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// The outputs that get their activation and are written together.
constexpr int64_t kBatch = 1024;

template <class T, Fold kFold>
class Planes {
  using C = Compute<T>;
  using V = Vec<C>;

 public:
  explicit Planes(const Planewise& call)
      : call_(call),
        w_(call.window),
        low_(lesser(w_.x.steps, ceil_div(w_.x.before, w_.x.stride))),
        high_(ceil_div(greater<int64_t>(0, w_.x.size - w_.x.position(0, w_.x.taps - 1)),
                       w_.x.stride)) {}

  // Writes up to kBatch outputs, which count through all the planes.
  void write(int64_t first, int64_t count) const {
    alignas(kCacheLine) C results[kBatch + kLanes<C>];
    const int64_t filters = call_.out.size(1);
    const int64_t multiplier = call_.multiplier();
    int64_t plane = first / w_.outputs();
    int64_t filter = plane % filters;
    int64_t row = first / w_.x.steps % w_.y.steps;
    int64_t column = first % w_.x.steps;
    for (int64_t done = 0; done < count; column = 0) {
      const int64_t end = lesser(w_.x.steps, column + count - done);
      const T* x = call_.x.data<T>() + (multiplier == 1 ? plane : plane / multiplier) * w_.inputs();
      fold_row(results + done, x, filter, row, column, end);
      done += end - column;
      if (++row < w_.y.steps) continue;
      row = 0;
      ++plane;
      filter = filter + 1 < filters ? filter + 1 : 0;
    }
    if (const RunKernel activation = activation_kernel(call_.activation, kComputed<C>))
      activation({results, {results}, count});
    narrow_rows(Matrix::of(call_.out, first, {0, 1}), results, count, 1, count);
  }

 private:
  static constexpr C kPadding = kFold == Fold::Largest ? -kInfinity<C> : 0;

  // It may write a vector past the last output.
  ANYDEVICE_INLINE void fold_row(C* to, const T* x, int64_t filter, int64_t row, int64_t column,
                                 int64_t end) const {
    const int64_t stride = w_.x.stride;
    while (column < end) {
      // Between `low_` and `high_`, no window reaches past the sides.
      const int64_t inside = column >= low_ ? lesser(end, high_) - column : 0;
      const int64_t count = greater<int64_t>(1, lesser(inside, kLanes<C>));
      const auto fold = [&](auto load_at) {
        store(to, fold_window(x, filter, row, column, load_at));
      };
      if (count == kLanes<C> && stride == 1) {
        fold([](const T* line, int64_t at) { return load(line + at); });
      } else if (count > 1) {
        fold([=](const T* line, int64_t at) { return load_spaced(line + at, stride, count); });
      } else {
        fold([&](const T* line, int64_t at) {
          return splat<V>(w_.x.has(at) ? load_one(line + at) : kPadding);
        });
      }
      to += count;
      column += count;
    }
  }

  template <class LoadAt>
  ANYDEVICE_INLINE V fold_window(const T* x, int64_t filter, int64_t row, int64_t column,
                                 LoadAt load_at) const {
    V result =
        splat<V>(call_.bias != nullptr ? load_one(call_.bias->data<T>() + filter) : kPadding);
    const T* weight =
        kFold == Fold::Weighted ? call_.weight->data<T>() + filter * w_.taps() : nullptr;
    for (int64_t tap_y = 0; tap_y < w_.y.taps; ++tap_y) {
      const int64_t y = w_.y.position(row, tap_y);
      for (int64_t tap_x = 0; tap_x < w_.x.taps; ++tap_x) {
        const V v = w_.y.has(y) ? load_at(x + y * w_.x.size, w_.x.position(column, tap_x))
                                : splat<V>(kPadding);
        if constexpr (kFold == Fold::Largest) {
          // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself
          result = v != v ? v : max_or_second(v, result);
        } else if constexpr (kFold == Fold::Weighted) {
          result = mul_add(v, splat<V>(load_one(weight++)), result);
        } else {
          result += v;
        }
      }
    }
    return kFold == Fold::Mean ? result / static_cast<C>(w_.taps()) : result;
  }

  const Planewise& call_;
  Window w_;
  int64_t low_;
  int64_t high_;
};

template <Fold kFold>
void fold_as(const Planewise& call) {
  const int64_t grain = (kGrain / kBatch / call.window.taps() + 1) * kBatch;
  with_float(call.out.dtype(), [&](auto tag) {
    call.context.parallel_for(call.out.numel(), grain, [&](int64_t begin, int64_t end) {
      const Planes<typename decltype(tag)::type, kFold> planes(call);
      for (; begin < end; begin += kBatch) planes.write(begin, lesser(kBatch, end - begin));
    });
  });
}

}  // namespace

void fold_planes(const Planewise& call) {
  if (call.fold == Fold::Weighted) return fold_as<Fold::Weighted>(call);
  call.fold == Fold::Largest ? fold_as<Fold::Largest>(call) : fold_as<Fold::Mean>(call);
}

void compute(const PoolCall& call) { fold_planes(planewise(call)); }

}  // namespace anydevice::cpu::ANYDEVICE_ISA
