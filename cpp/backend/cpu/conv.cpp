// A convolution is the product of its filters with the patches of its
// input, which are packed straight into the panels of gemm.h, a cache's worth at a time.

#include "backend/cpu/gemm.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/map.h"
#include "backend/cpu/planes.h"
#include "backend/cpu/split.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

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
        across_(greater<int64_t>(1, window_.outputs() / kColumns)),
        pitch_(round_up(window_.outputs() - (across_ - 1) * kColumns, kWidth)),
        activation_(activation_kernel(call.activation, kComputed<C>)) {
    // Blocks of the same columns each pack them, so rows are cut only to occupy the threads.
    const int64_t threads = call.context.threads();
    const int64_t blocks = images() * across_;
    int64_t down = ceil_div(filters_, 512);
    while (blocks * down % threads != 0 && blocks * down < 6 * threads &&
           filters_ / (down + 1) >= 24)
      ++down;
    rows_ = round_up(ceil_div(filters_, down), kStripRows);
  }

  void run() const {
    const int64_t down = ceil_div(filters_, rows_);
    const int64_t grain = (1 << 17) / (rows_ * pitch_) / terms_ + 1;
    const int64_t room = (depth_ + kOwnRows * rows_) * pitch_ + (kStripRows + kMostSpare) * depth_;
    parallel_with_scratch<C>(call_.context, images() * across_ * down, grain, room,
                             [&](int64_t begin, int64_t end, C* scratch) {
                               for (int64_t block = begin; block < end; ++block) {
                                 run_block(block / across_ / down, block / across_ % down * rows_,
                                           block % across_ * kColumns, scratch);
                               }
                             });
  }

 private:
  // The outputs of a block. The last block of an image also has all that are left over.
  static constexpr int64_t kColumns = 128;
  // Up to this many outputs past a whole vector are dot products, which waste no lanes.
  static constexpr int64_t kMostSpare = kLanes<C> / 4;
  // Whether the sums need rows of their own, since the output is of a narrower type.
  static constexpr bool kOwnRows = kIsHalf<T>;
  static constexpr int64_t kMaxDepth = 384;
  static constexpr int64_t kWidth = kPanelColumns<C>;

  // Here an image is one group's channels of one member of the batch.
  int64_t images() const { return call_.x.size(0) * groups_; }

  void run_block(int64_t image, int64_t row, int64_t column, C* panels) const {
    const int64_t start = (image * filters_ + row) * window_.outputs() + column;
    C* widened = panels + (depth_ + kOwnRows * rows_) * pitch_;
    C* sums =
        kOwnRows ? panels + depth_ * pitch_ : reinterpret_cast<C*>(call_.out.data<T>() + start);
    const int64_t pitch = kOwnRows ? pitch_ : window_.outputs();
    C* patches = widened + kStripRows * depth_;
    const int64_t rows = lesser(rows_, filters_ - row);
    const int64_t columns = column / kColumns + 1 < across_ ? kColumns : window_.outputs() - column;
    const int64_t spare = columns % kLanes<C> <= kMostSpare ? columns % kLanes<C> : 0;
    const int64_t packed = columns - spare;
    const int64_t filter = image % groups_ * filters_ + row;
    const T* x = call_.x.data<T>() + image * call_.weight.size(1) * window_.inputs();
    const Matrix weights = Matrix::of(call_.weight, filter * terms_, {terms_, 1});
    for (int64_t term = 0; term < terms_; term += depth_) {
      const int64_t depth = lesser(depth_, terms_ - term);
      for (int64_t done = 0; done < columns; done += kWidth)
        pack(panels + done * depth, x, term, depth, column + done, lesser(kWidth, columns - done));
      const C* rest = panels + packed / kWidth * kWidth * depth + packed % kWidth;
      for (int64_t i = 0; i < spare; ++i) {
        for (int64_t step = 0; step < depth; ++step)
          patches[i * depth + step] = rest[step * kWidth + i];
      }
      for (int64_t done = 0; done < rows; done += kStripRows) {
        Strip<C> strip{sums + done * pitch,
                       pitch,
                       widened,
                       depth,
                       panels,
                       depth,
                       lesser(kStripRows, rows - done),
                       packed,
                       depth,
                       term > 0};
        if constexpr (kSame<T, C>) {
          strip.a = static_cast<const C*>(weights.from(done, term).data);
          strip.a_pitch = terms_;
        } else {
          widen_rows(widened, depth, weights.from(done, term), strip.rows, depth);
        }
        multiply_strip(strip);
        if (spare == 0) continue;
        strip.c += packed;
        strip.b = patches;
        strip.columns = spare;
        multiply_by_columns(strip, kComputed<C>);
      }
    }
    for (int64_t done = 0; done < rows; ++done) {
      C* own = sums + done * pitch;
      if (call_.bias != nullptr) {
        const C bias = load_one(call_.bias->data<T>() + filter + done);
        for_each_vector<C>(columns, [=](int64_t i, auto width) {
          store(own + i, load(own + i, width) + bias, width);
        });
      }
      if (activation_ != nullptr) activation_({own, {own}, columns});
    }
    if (kOwnRows)
      narrow_rows(Matrix::of(call_.out, start, {window_.outputs(), 1}), sums, pitch, rows, columns);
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
        for_each_vector<C>(length, [=](int64_t i, auto width) {
          const int64_t lanes = kSame<decltype(width), Whole> ? kLanes<C> : length - i;
          // Each usual stride gets a loop of its own.
          const auto copy_by = [=](int64_t apart) __attribute__((always_inline)) {
            const T* input = channel + from + i * apart;
            for (int64_t step = start; step < depth; step += taps, input += plane)
              store(panel + step * kWidth + to + i, load_spaced(input, apart, lanes), width);
          };
          stride == 1 ? copy_by(1) : (stride == 2 ? copy_by(2) : copy_by(stride));
        });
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
  // The width of the last block, in whole panels.
  int64_t pitch_;
  RunKernel activation_;
  int64_t rows_;
};

}  // namespace

void compute(const ConvCall& call) {
  if (is_planewise(call)) return fold_planes(planewise(call));
  with_float(call.out.dtype(),
             [&](auto tag) { Convolution<typename decltype(tag)::type>(call).run(); });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
