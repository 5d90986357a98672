// Convolution and pooling. A convolution is the product of its filters with the patches of its
// input, which are packed straight into the panels of gemm.h, a cache's worth at a time.

#include "ops/window.h"
#include "backend/cpu/gemm.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/map.h"
#include "backend/cpu/split.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

template <class C>
constexpr DType kComputed = kSame<C, float> ? DType::Float32 : DType::Float64;

// Of `count` outputs of a plane from `first`, finds each run in a row for which the tap is on the
// input. Calls body(the run's place among those outputs, its first input, its length).
template <class Body>
ANYDEVICE_INLINE void for_each_run(const Window& w, int64_t tap, int64_t first, int64_t count,
                                   const Body& body) {
  const int64_t shift = w.x.position(0, tap % w.x.taps);
  const int64_t low = ceil_div(greater<int64_t>(0, -shift), w.x.stride);
  const int64_t high =
      lesser(w.x.steps, ceil_div(greater<int64_t>(0, w.x.size - shift), w.x.stride));
  const int64_t tap_row = tap / w.x.taps;
  for (int64_t row = first / w.x.steps; row * w.x.steps < first + count; ++row) {
    const int64_t start = row * w.x.steps - first;
    const int64_t y = w.y.position(row, tap_row);
    const int64_t begin = greater(low, -start);
    const int64_t end = lesser(high, count - start);
    if (w.y.has(y) && begin < end)
      body(start + begin, y * w.x.size + begin * w.x.stride + shift, end - begin);
  }
}

// Calls body(i, inputs, width) for each vector of a run whose inputs are `stride` apart.
template <class T, class Body>
ANYDEVICE_INLINE void for_each_input(const T* x, int64_t stride, int64_t length, const Body& body) {
  using C = Compute<T>;
  if (stride == 1) {
    return for_each_vector<C>(length,
                              [&](int64_t i, auto width) { body(i, load(x + i, width), width); });
  }
  for_each_vector<C>(length, [&](int64_t i, auto width) {
    Vec<C> inputs{};
    for (int64_t lane = 0; lane < kLanes<C>; ++lane)
      inputs[lane] = load_one(x + lesser(i + lane, length - 1) * stride);
    body(i, inputs, width);
  });
}

template <class T>
class Convolution {
 public:
  using C = Compute<T>;

  explicit Convolution(const ConvCall& call)
      : call_(call),
        window_(window_of(call)),
        groups_(call.x.size(1) / call.weight.size(1)),
        filters_(call.out.size(1) / groups_),
        terms_(call.weight.size(1) * window_.taps()),
        depth_(ceil_div(terms_, ceil_div(terms_, kMaxDepth))),
        across_(ceil_div(window_.outputs(), kColumns)),
        activation_(activation_kernel(call.activation, kComputed<C>)) {
    // Blocks of the same columns each pack them, so rows are cut only to occupy the threads.
    const int64_t wanted = ceil_div(4 * call.context.threads(), images() * across_);
    const int64_t down = greater(ceil_div(filters_, 512), lesser(wanted, filters_ / 96));
    rows_ = round_up(ceil_div(filters_, down), kStripRows);
  }

  void run() const {
    const int64_t down = ceil_div(filters_, rows_);
    const int64_t grain = (1 << 17) / (rows_ * kColumns) / terms_ + 1;
    const int64_t room = (depth_ + rows_) * kColumns + kStripRows * depth_;
    parallel_with_scratch<C>(call_.context, images() * across_ * down, grain, room,
                             [&](int64_t begin, int64_t end, C* scratch) {
                               for (int64_t block = begin; block < end; ++block) {
                                 run_block(block / across_ / down, block / across_ % down * rows_,
                                           block % across_ * kColumns, scratch);
                               }
                             });
  }

 private:
  static constexpr int64_t kColumns = 128;
  static constexpr int64_t kMaxDepth = 384;
  static constexpr int64_t kWidth = kPanelColumns<C>;

  // Here an image is one group's channels of one member of the batch.
  int64_t images() const { return call_.x.size(0) * groups_; }

  void run_block(int64_t image, int64_t row, int64_t column, C* panels) const {
    C* sums = panels + depth_ * kColumns;
    C* widened = sums + rows_ * kColumns;
    const int64_t rows = lesser(rows_, filters_ - row);
    const int64_t columns = lesser(kColumns, window_.outputs() - column);
    const int64_t filter = image % groups_ * filters_ + row;
    const T* x = call_.x.data<T>() + image * call_.weight.size(1) * window_.inputs();
    const Matrix weights = Matrix::of(call_.weight, filter * terms_, {terms_, 1});
    for (int64_t term = 0; term < terms_; term += depth_) {
      const int64_t depth = lesser(depth_, terms_ - term);
      for (int64_t done = 0; done < columns; done += kWidth)
        pack(panels + done * depth, x, term, depth, column + done, lesser(kWidth, columns - done));
      for (int64_t done = 0; done < rows; done += kStripRows) {
        Strip<C> strip{sums + done * kColumns,          kColumns, widened, depth,   panels, depth,
                       lesser(kStripRows, rows - done), columns,  depth,   term > 0};
        if constexpr (kSame<T, C>) {
          strip.a = static_cast<const C*>(weights.from(done, term).data);
          strip.a_pitch = terms_;
        } else {
          widen_rows(widened, depth, weights.from(done, term), strip.rows, depth);
        }
        multiply_strip(strip);
      }
    }
    for (int64_t done = 0; done < rows; ++done) {
      C* own = sums + done * kColumns;
      if (call_.bias != nullptr) {
        const C bias = load_one(call_.bias->data<T>() + filter + done);
        for (int64_t i = 0; i < columns; ++i) own[i] += bias;
      }
      if (activation_ != nullptr) activation_({own, {own}, columns});
    }
    const int64_t start = (image * filters_ + row) * window_.outputs() + column;
    narrow_rows(Matrix::of(call_.out, start, {window_.outputs(), 1}), sums, kColumns, rows,
                columns);
  }

  // Fills one panel with `depth` terms of some outputs' patches.
  void pack(C* panel, const T* x, int64_t term, int64_t depth, int64_t first, int64_t count) const {
    const int64_t taps = window_.taps();
    const int64_t plane = window_.inputs();
    const int64_t stride = window_.x.stride;
    std::memset(panel, 0, depth * kWidth * sizeof(C));
    // A tap has the same runs in every channel.
    for (int64_t start = 0; start < lesser(taps, depth); ++start) {
      const T* channel = x + (term + start) / taps * plane;
      const auto copy = [=](int64_t to, int64_t from, int64_t length) {
        for (int64_t step = start; step < depth; step += taps, from += plane) {
          C* line = panel + step * kWidth + to;
          for_each_input(channel + from, stride, length,
                         [=](int64_t i, Vec<C> v, auto width) { store(line + i, v, width); });
        }
      };
      for_each_run(window_, (term + start) % taps, first, count, copy);
    }
  }

  const ConvCall& call_;
  Window window_;
  int64_t groups_;
  // Of one group.
  int64_t filters_;
  // The weights of one filter, and how many of them one pass covers.
  int64_t terms_;
  int64_t depth_;
  int64_t across_;
  RunKernel activation_;
  int64_t rows_;
};

constexpr int64_t kPlaneBlock = 1024;

template <class T, Fold kFold>
void fold_block(const Planewise& call, int64_t plane, int64_t first, Compute<T>* results) {
  using C = Compute<T>;
  const Window& w = call.window;
  const int64_t count = lesser(kPlaneBlock, w.outputs() - first);
  const int64_t filter = plane % call.out.size(1);
  const T* x = call.x.data<T>() + plane / call.multiplier() * w.inputs();
  C start = kFold == Fold::Largest ? -kInfinity<C> : 0;
  if (call.bias != nullptr) start = load_one(call.bias->data<T>() + filter);
  for (int64_t i = 0; i < count; ++i) results[i] = start;
  for (int64_t tap = 0; tap < w.taps(); ++tap) {
    const Vec<C> weight = splat<Vec<C>>(
        kFold == Fold::Weighted ? load_one(call.weight->data<T>() + filter * w.taps() + tap) : 1);
    for_each_run(w, tap, first, count, [&](int64_t to, int64_t from, int64_t length) {
      for_each_input(x + from, w.x.stride, length, [=](int64_t i, Vec<C> v, auto width) {
        const Vec<C> so_far = load(results + to + i, width);
        if constexpr (kFold == Fold::Largest) {
          // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself
          store(results + to + i, v != v ? v : max_or_second(v, so_far), width);
        } else {
          store(results + to + i, mul_add(v, weight, so_far), width);
        }
      });
    });
  }
  if constexpr (kFold == Fold::Mean) {
    for (int64_t i = 0; i < count; ++i) results[i] /= static_cast<C>(w.taps());
  }
  if (const RunKernel activation = activation_kernel(call.activation, kComputed<C>))
    activation({results, {results}, count});
  narrow_rows(Matrix::of(call.out, plane * w.outputs() + first, {0, 1}), results, count, 1, count);
}

template <Fold kFold>
void fold_planes(const Planewise& call) {
  const int64_t across = ceil_div(call.window.outputs(), kPlaneBlock);
  const int64_t blocks = call.out.size(0) * call.out.size(1) * across;
  const int64_t grain = kGrain / lesser(kPlaneBlock, call.window.outputs()) / call.window.taps();
  with_float(call.out.dtype(), [&](auto tag) {
    using T = typename decltype(tag)::type;
    call.context.parallel_for(blocks, grain + 1, [&](int64_t begin, int64_t end) {
      Compute<T> results[kPlaneBlock];
      for (int64_t block = begin; block < end; ++block)
        fold_block<T, kFold>(call, block / across, block % across * kPlaneBlock, results);
    });
  });
}

}  // namespace

void compute(const ConvCall& call) {
  if (is_planewise(call)) return fold_planes<Fold::Weighted>(planewise(call));
  with_float(call.out.dtype(),
             [&](auto tag) { Convolution<typename decltype(tag)::type>(call).run(); });
}

void compute(const PoolCall& call) {
  const Planewise planes = planewise(call);
  if (planes.fold == Fold::Largest) return fold_planes<Fold::Largest>(planes);
  fold_planes<Fold::Mean>(planes);
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
