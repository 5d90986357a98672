// Softmax and normalisation along one axis.

#include "backend/cuda/kernels/team.cuh"
#include "ops/long_sum.h"
#include "ops/norm.h"

namespace anydevice::cuda {

// One thread's packs of a row. The first kHeldPacks are read once, into registers.
template <class T>
class Row {
 public:
  using C = Compute<T>;
  static constexpr int N = kPack<T>;
  using Values = Pack<C, N>;

  ANYDEVICE_INLINE Row(const RowParams& p, int64_t row, int lane)
      : p_(p), size_(row < p.count ? p.row.size : 0), first_(lane * N), step_(p.width * N) {
    const Loop::Offsets at = p.rows.at(row < p.count ? row : 0);
    out_ = static_cast<T*>(p.out) + at.of[0];
    in_ = static_cast<const T*>(p.in) + at.of[1];
#pragma unroll
    for (int pack = 0; pack < gpu::kHeldPacks; ++pack) {
      if (first_ + pack * step_ < size_) held_[pack] = fetch(first_ + pack * step_);
    }
  }

  // A NaN is missed.
  ANYDEVICE_INLINE C largest() const {
    const auto larger = [](C a, C b) { return fmax(a, b); };
    C own = -infinity<C>();
    visit([&](int64_t column, const Values& x) { own = fold_pack(own, x, column, larger); });
    return across_team(own, p_.width, larger);
  }

  // The sum of term(x) over the whole row.
  template <class Term>
  ANYDEVICE_INLINE C sum(Term term) const {
    const auto add = [](C a, C b) { return a + b; };
    LongSum<C> own{0};
    visit(
        [&](int64_t column, const Values& x) { own += fold_pack(0, each(x, term), column, add); });
    return across_team(static_cast<C>(own), p_.width, add);
  }

  // As sum(), reading the row again one element at a time. It is slow, but needs few registers.
  template <class Term>
  ANYDEVICE_INLINE C plain_sum(Term term) const {
    LongSum<C> own{0};
#pragma unroll 1
    for (int64_t column = first_ / N; column < size_; column += p_.width) {
      own += term(widen(in_[column * p_.row.stride[1]]));
    }
    return across_team(static_cast<C>(own), p_.width, [](C a, C b) { return a + b; });
  }

  ANYDEVICE_INLINE C first_element() const { return widen(*in_); }

  // Stores result(column, values) for each pack.
  template <class Result>
  ANYDEVICE_INLINE void write(Result result) const {
    visit([&](int64_t column, const Values& x) {
      const int64_t stride = p_.row.stride[0];
      store_pack(out_ + column * stride, stride, size_ - column, p_.out_packed,
                 narrow<T>(result(column, x)));
    });
  }

  // A pack of the weight or the bias.
  ANYDEVICE_INLINE Values parameter(const void* vector, bool packed, int64_t column) const {
    const int64_t left = size_ - column;
    if (kIsHalf<T> && p_.float_parameters) {
      return load_pack<N>(static_cast<const C*>(vector) + column, 1, left, packed);
    }
    return widen(load_pack<N>(static_cast<const T*>(vector) + column, 1, left, packed));
  }

 private:
  // Combines `start` with those of the pack's values that lie inside the row.
  template <class Merge>
  ANYDEVICE_INLINE C fold_pack(C start, const Values& x, int64_t column, Merge merge) const {
    const int count = static_cast<int>(lesser<int64_t>(N, size_ - column));
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < count) start = merge(start, x.of[i]);
    }
    return start;
  }

  ANYDEVICE_INLINE Fetched<T, N> fetch(int64_t column) const {
    const int64_t stride = p_.row.stride[1];
    return fetch_pack<N>(in_ + column * stride, stride, size_ - column, p_.in_packed);
  }

  template <class Body>
  ANYDEVICE_INLINE void visit(Body body) const {
#pragma unroll
    for (int pack = 0; pack < gpu::kHeldPacks; ++pack) {
      if (first_ + pack * step_ < size_) body(first_ + pack * step_, widen(held_[pack]));
    }
#pragma unroll 1
    for (int64_t column = first_ + gpu::kHeldPacks * step_; column < size_; column += step_) {
      body(column, widen(fetch(column)));
    }
  }

  const RowParams& p_;
  T* out_;
  const T* in_;
  int64_t size_;
  int first_;
  int step_;
  Fetched<T, N> held_[gpu::kHeldPacks] = {};
};

template <class T>
ANYDEVICE_INLINE void softmax(const RowParams& p) {
  using C = Compute<T>;
  for_each_item(p.count, p.width, [&](int64_t number, int lane) {
    const Row<T> row(p, number, lane);
    // A NaN is missed here; it reaches the result through the sum.
    const C shift = row.largest();
    const C total = row.sum([=](C x) { return exp(x - shift); });
    if (p.variant == RowVariant::Logarithm) {
      const C offset = log(total);
      row.write([=](int64_t, const auto& values) {
        return each(values, [=](C x) { return x - shift - offset; });
      });
    } else {
      const C scale = 1 / total;
      row.write([=](int64_t, const auto& values) {
        return each(values, [=](C x) { return exp(x - shift) * scale; });
      });
    }
  });
}

// The mean and the sum of squares of a row's values, each times `shrink`.
template <class C>
struct Moments {
  C shrink;
  // The mean's own rounding error would show in a row whose spread is small beside its mean. That
  // error is the mean of what is left once the first estimate has been subtracted.
  C estimate = 0;
  C error = 0;
  C squares = 0;

  ANYDEVICE_INLINE C centred(C x) const { return x * shrink - estimate - error; }

  // sum(term) adds term(x) over the row.
  template <class T, class Sum>
  ANYDEVICE_INLINE void measure(const RowParams& p, const Row<T>& row, Sum sum) {
    if (p.variant == RowVariant::Centred) {
      const auto size = static_cast<C>(p.row.size);
      estimate = sum([&](C x) { return x * shrink; }) / size;
      // Huge values overflow a sum, though their differences need not.
      if (!(fabs(estimate) < infinity<C>())) estimate = row.first_element() * shrink;
      error = sum([&](C x) { return x * shrink - estimate; }) / size;
    }
    squares = sum([&](C x) { return centred(x) * centred(x); });
  }
};

template <class T>
ANYDEVICE_INLINE void layer_or_rms_norm(const RowParams& p) {
  using C = Compute<T>;
  for_each_item(p.count, p.width, [&](int64_t number, int lane) {
    const Row<T> row(p, number, lane);
    Moments<C> m{1};
    m.measure(p, row, [&](auto term) { return row.sum(term); });
    const bool overflows = !(m.squares < infinity<C>());
    // The sums need the whole block, so all its teams go again if one must.
    if (__syncthreads_or(overflows ? 1 : 0) != 0) {
      Moments<C> shrunk{kNormShrink<C>};
      shrunk.measure(p, row, [&](auto term) { return row.plain_sum(term); });
      if (overflows) m = shrunk;
    }
    const C eps = static_cast<C>(p.eps) * m.shrink * m.shrink;
    const C scale = 1 / sqrt(m.squares / static_cast<C>(p.row.size) + eps);
    row.write([&](int64_t column, const auto& values) {
      auto result = each(values, [&](C x) { return m.centred(x) * scale; });
      if (p.weight != nullptr) {
        result = pairwise(result, row.parameter(p.weight, p.weight_packed, column),
                          [](C x, C w) { return x * w; });
      }
      if (p.bias != nullptr) {
        result = pairwise(result, row.parameter(p.bias, p.bias_packed, column),
                          [](C x, C b) { return x + b; });
      }
      return result;
    });
  });
}

#define ANYDEVICE_DEFINE(suffix, T)                                             \
  ANYDEVICE_KERNEL(softmax_##suffix, kRowThreads, RowParams) { softmax<T>(p); } \
  ANYDEVICE_KERNEL(norm_##suffix, kRowThreads, RowParams) { layer_or_rms_norm<T>(p); }
ANYDEVICE_FLOATS(ANYDEVICE_DEFINE)

}  // namespace anydevice::cuda
