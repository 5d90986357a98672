#include "backend/cpu/short_rows.h"

#include "backend/cpu/elementary.h"
#include "backend/cpu/gemm.h"
#include "ops/norm.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

constexpr int64_t kLongest = 128;
constexpr int64_t kTileValues = 4096;

// A vector of rows, which is changed in place.
template <class C>
struct Rows {
  using V = Vec<C>;

  C* data;
  int64_t pitch;
  int64_t length;
  // These have a value for each place in a row.
  const C* weight;
  const C* bias;
  C eps;

  template <class Combine>
  ANYDEVICE_INLINE V fold(V start, Combine combine) const {
    for (int64_t i = 0; i < length; ++i) start = combine(start, load(data + i * pitch));
    return start;
  }

  // Replaces each value by f(value, place), and returns the sums of the new ones.
  template <class F>
  ANYDEVICE_INLINE V change(F f) const {
    V sum{};
    for (int64_t i = 0; i < length; ++i) {
      const V value = f(load(data + i * pitch), i);
      store(data + i * pitch, value);
      sum += value;
    }
    return sum;
  }

  // A NaN may be missed here; it reaches the result through the sum.
  ANYDEVICE_INLINE V largest() const {
    return fold(splat<V>(-kInfinity<C>), [](V a, V b) { return max_or_second(a, b); });
  }

  // Normalises each value times `shrink`. With kCentres the mean is subtracted, in two steps, so
  // that the first one's rounding error is too. Unless `is_last_try`, it changes nothing if some
  // row's squares overflow, and sets that row's `shrink`.
  template <bool kCentres>
  ANYDEVICE_INLINE bool try_normalising(V& shrink, bool is_last_try) const {
    const auto count = static_cast<C>(length);
    V mean{};
    V error{};
    if (kCentres) {
      mean = fold(V{}, [=](V sum, V x) { return sum + x * shrink; }) / count;
      // Huge values overflow a sum, though their differences need not.
      mean = absolute(mean) < kInfinity<C> ? mean : load(data) * shrink;
      error = fold(V{}, [=](V sum, V x) { return sum + (x * shrink - mean); }) / count;
    }
    const auto centred = [=](V x) { return kCentres ? x * shrink - mean - error : x * shrink; };
    const V squares = fold(V{}, [=](V sum, V x) { return mul_add(centred(x), centred(x), sum); });
    if (!is_last_try && any(!(squares < kInfinity<C>))) {
      shrink = squares < kInfinity<C> ? shrink : splat<V>(kNormShrink<C>);
      return false;
    }
    const V scale = 1 / square_root(squares / count + eps * shrink * shrink);
    change([&](V x, int64_t i) { return centred(x) * scale * weight[i] + bias[i]; });
    return true;
  }

  template <bool kCentres>
  ANYDEVICE_INLINE void normalise() const {
    V shrink = splat<V>(1);
    if (!try_normalising<kCentres>(shrink, false)) try_normalising<kCentres>(shrink, true);
  }
};

template <class C>
ANYDEVICE_INLINE void apply(OpTag<Op::Softmax>, const Rows<C>& rows) {
  const Vec<C> shift = rows.largest();
  const Vec<C> scale =
      1 / rows.change([=](Vec<C> x, int64_t) { return exp_nonpositive(x - shift); });
  rows.change([=](Vec<C> x, int64_t) { return x * scale; });
}

template <class C>
ANYDEVICE_INLINE void apply(OpTag<Op::LogSoftmax>, const Rows<C>& rows) {
  const Vec<C> shift = rows.largest();
  const Vec<C> log_total = log(
      rows.fold(Vec<C>{}, [=](Vec<C> sum, Vec<C> x) { return sum + exp_nonpositive(x - shift); }));
  rows.change([=](Vec<C> x, int64_t) { return x - shift - log_total; });
}

template <class C>
ANYDEVICE_INLINE void apply(OpTag<Op::RmsNorm>, const Rows<C>& rows) {
  rows.template normalise<false>();
}

template <class C>
ANYDEVICE_INLINE void apply(OpTag<Op::LayerNorm>, const Rows<C>& rows) {
  rows.template normalise<true>();
}

template <class C, class Tag>
__attribute__((flatten)) void apply_to_tile(Rows<C> rows, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes<C>, rows.data += kLanes<C>) apply(Tag{}, rows);
}

template <class C>
void run(const RowsCall& call, const RowLoops& loops) {
  const int64_t length = loops.row.size;
  C parameters[2][kLongest];
  for (int which = 0; which < 2; ++which) {
    // Adding -0 changes nothing, not even the sign of a zero.
    for (int64_t i = 0; i < length; ++i) parameters[which][i] = which == 0 ? 1 : -0.0;
    if (const TensorView* given = which == 0 ? call.weight : call.bias) {
      widen_rows(parameters[which], 0, Matrix::of(*given, 0, {0, 1}), 1, length);
    }
  }
  const auto kernel =
      with_op<Family::Rows, C>(call.op, [](auto op) { return &apply_to_tile<C, decltype(op)>; });
  const Loop::Level line = loops.rows.level(0);
  // An odd number of cache lines, so that a vector's places fall in different cache sets.
  constexpr int64_t kLine = kCacheLine / sizeof(C);
  const int64_t width = ((kTileValues / length / kLine - 1) | 1) * kLine;
  const int64_t tiles = ceil_div(line.size, width);
  const int64_t grain = kGrain / 4 / length / lesser(width, line.size);
  call.context.parallel_for(loops.rows.count(1) * tiles, grain, [&](int64_t begin, int64_t end) {
    alignas(kCacheLine) C tile[kTileValues];
    for (int64_t next = begin; next < end; ++next) {
      const Loop::Offsets at = loops.rows.at(next / tiles, 1);
      const int64_t first = next % tiles * width;
      const int64_t count = lesser(width, line.size - first);
      const auto matrix = [&](const TensorView& view, int operand) {
        return Matrix::of(view, at.of[operand], {loops.row.stride[operand], line.stride[operand]})
            .from(0, first);
      };
      for (int64_t i = 0; i < length && count % kLanes<C> != 0; ++i) {
        store(tile + i * width + count - count % kLanes<C>, Vec<C>{});
      }
      widen_rows(tile, width, matrix(call.x, 1), length, count);
      kernel({tile, width, length, parameters[0], parameters[1], static_cast<C>(call.eps)}, count);
      narrow_rows(matrix(call.out, 0), tile, width, length, count);
    }
  });
}

}  // namespace

bool run_short_rows(const RowsCall& call, const RowLoops& loops) {
  const Loop::Level line = loops.rows.level(0);
  const bool side_by_side =
      line.stride[1] == 1 && line.stride[0] == 1 && line.size >= kLanes<float>;
  if (loops.row.size > (side_by_side ? kLongest : 24)) return false;
  if (call.x.dtype() == DType::Float64) {
    run<double>(call, loops);
    return true;
  }
  // The other way adds eps as a double, so it can take one that a float cannot hold.
  if (call.eps != 0 && !__builtin_isnormal(static_cast<float>(call.eps))) return false;
  run<float>(call, loops);
  return true;
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
