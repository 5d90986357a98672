// Cumulative sums and products. Blocks of elements are cast to double or uint64_t, taken as those,
// and cast to the result's dtype.

#include "backend/cpu/kernels.h"
#include "backend/cpu/map.h"
#include "backend/cpu/span.h"
#include "backend/cpu/tile.h"
#include "ops/loops.h"
#include "ops/reduction.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// The elements of a block. A float sum starts again from zero this often, to keep its digits.
constexpr int64_t kBlock = 512;

// Lane i of the result is lane i - kShift of v, or zero.
template <size_t kShift, class V, size_t... Index>
ANYDEVICE_INLINE V shift_lanes(V v, std::index_sequence<Index...> /*lanes*/) {
  return shuffle<(Index + kLanesOf<V> - kShift)...>(V{}, v);
}

// Each lane becomes the sum of the lanes up to it.
template <size_t kShift = 1, class V>
ANYDEVICE_INLINE V sum_lanes(V v) {
  if constexpr (kShift == kLanesOf<V>) {
    return v;
  } else {
    return sum_lanes<2 * kShift>(v +
                                 shift_lanes<kShift>(v, std::make_index_sequence<kLanesOf<V>>{}));
  }
}

template <class W>
class Scanner {
 public:
  Scanner(const ScanCall& call, DType wide)
      : x_(call.x),
        out_(call.out),
        loops_(loops_of(call)),
        multiplies_(combine_of_scan(call.op) == Combine::Multiply),
        widen_(cast_kernel(wide, x_.dtype())),
        narrow_(cast_kernel(out_.dtype(), wide)) {}

  void run(const Context& context) const {
    const Loop::Level row = loops_.row;
    const Loop::Level line = loops_.rows.level(0);
    // Vectors lie across rows when that is where memory is contiguous, or when rows are short.
    if (line.size < 2 * kLanes<W> ||
        (row.size >= 32 && magnitude(row.stride[1]) <= magnitude(line.stride[1]))) {
      return context.parallel_for(loops_.rows.count(), kGrain / 2 / row.size,
                                  [&](int64_t begin, int64_t end) {
                                    for (int64_t next = begin; next < end; ++next)
                                      along(loops_.rows.at(next));
                                  });
    }
    const int64_t per_line = ceil_div(line.size, kBlock);
    const int64_t grain = kGrain / 2 / lesser(line.size, kBlock) / row.size;
    context.parallel_for(loops_.rows.count(1) * per_line, grain, [&](int64_t begin, int64_t end) {
      for (int64_t group = begin; group < end; ++group) {
        const int64_t first = group % per_line * kBlock;
        across(loops_.rows.at(group / per_line * line.size + first),
               lesser(kBlock, line.size - first));
      }
    });
  }

 private:
  static bool is_wide(const TensorView& view, int64_t stride) {
    return stride == 1 && view.itemsize() == sizeof(W);
  }

  void gather(W* to, int64_t offset, int64_t stride, int64_t count) const {
    alignas(kCacheLine) W dense[kBlock];
    char* from = x_.data<char>() + offset * x_.itemsize();
    if (stride != 1) copy_tile({dense, 0, 1}, {from, 0, stride}, 1, count, x_.itemsize());
    widen_({to, {stride == 1 ? from : static_cast<void*>(dense)}, count});
  }

  void scatter(const W* from, int64_t offset, int64_t stride, int64_t count) const {
    alignas(kCacheLine) W dense[kBlock];
    char* to = out_.data<char>() + offset * out_.itemsize();
    narrow_({stride == 1 ? to : static_cast<void*>(dense), {from}, count});
    if (stride != 1) copy_tile({to, 0, stride}, {dense, 0, 1}, 1, count, out_.itemsize());
  }

  // Gives the block's own sum.
  static W sum_block(W* out, const W* in, int64_t count, W before) {
    Vec<W> so_far{};
    for_each_vector<W>(count, [&](int64_t i, auto width) {
      const Vec<W> running = sum_lanes(load(in + i, width));
      store(out + i, running + so_far + before, width);
      so_far += running[kLanes<W> - 1];
    });
    return so_far[0];
  }

  // Takes one row.
  void along(const Loop::Offsets& at) const {
    const Loop::Level row = loops_.row;
    alignas(kCacheLine) W block[kBlock];
    If<kIsFloat<W>, LongSum<W>, W> total{};
    W product = 1;
    for (int64_t first = 0; first < row.size; first += kBlock) {
      const int64_t count = lesser(kBlock, row.size - first);
      const int64_t from = at.of[1] + first * row.stride[1];
      const int64_t to = at.of[0] + first * row.stride[0];
      // Contiguous elements of W's size need no cast.
      const W* in = is_wide(x_, row.stride[1]) ? x_.data<W>() + from : block;
      W* out = is_wide(out_, row.stride[0]) ? out_.data<W>() + to : block;
      if (in == block) gather(block, from, row.stride[1], count);
      if (multiplies_) {
        // In any other order, a partial product could overflow.
        for (int64_t i = 0; i < count; ++i) write(out + i, product *= read<W>(in + i));
      } else {
        total += sum_block(out, in, count, total);
      }
      if (out == block) scatter(block, to, row.stride[0], count);
    }
  }

  // Takes `count` neighbouring rows side by side.
  void across(const Loop::Offsets& at, int64_t count) const {
    const Loop::Level row = loops_.row;
    const Loop::Level line = loops_.rows.level(0);
    alignas(kCacheLine) W block[kBlock];
    // Each running sum is in two parts; see ops/long_sum.h.
    alignas(kCacheLine) W high[kBlock] = {};
    alignas(kCacheLine) W low[kBlock] = {};
    for (int64_t step = 0; step < row.size; ++step) {
      gather(block, at.of[1] + step * row.stride[1], line.stride[1], count);
      for_each_vector<W>(count, [&](int64_t i, auto width) {
        if (multiplies_) {
          const Vec<W> product =
              (step == 0 ? splat<Vec<W>>(1) : load(low + i)) * load(block + i, width);
          store(low + i, product);
          return store(block + i, product);
        }
        const Vec<W> sum = load(low + i) + load(block + i, width);
        store(low + i, sum);
        store(block + i, sum + load(high + i));
      });
      scatter(block, at.of[0] + step * row.stride[0], line.stride[0], count);
      if (kIsFloat<W> && !multiplies_ && step % 64 == 63) carry_all(high, low, count);
    }
  }

  const TensorView& x_;
  const TensorView& out_;
  RowLoops loops_;
  bool multiplies_;
  RunKernel widen_;
  RunKernel narrow_;
};

}  // namespace

void compute(const ScanCall& call) {
  const DType dtype = call.out.dtype();
  if (is_float(dtype)) return Scanner<double>(call, DType::Float64).run(call.context);
  Scanner<uint64_t>(call, dtype).run(call.context);
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
