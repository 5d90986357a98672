// Softmax and normalisation along one axis.

#include "cuda/kernels/group.cuh"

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
    out_ = static_cast<T*>(p.out.data) + at.of[0];
    in_ = static_cast<const T*>(p.in.data) + at.of[1];
#pragma unroll
    for (int pack = 0; pack < kHeldPacks; ++pack) {
      if (first_ + pack * step_ < size_) held_[pack] = load(first_ + pack * step_);
    }
  }

  // The combination of term(x) over the whole row.
  template <class Term, class Combine>
  ANYDEVICE_INLINE C fold(C start, Term term, Combine combine) const {
    C total = start;
    visit([&](int64_t column, const Values& x) {
      const int count = static_cast<int>(lesser<int64_t>(N, size_ - column));
      C part = start;
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (i < count) part = combine(part, term(x.of[i]));
      }
      total = combine(total, part);
    });
    return across_group(total, p_.width, combine);
  }

  template <class Term>
  ANYDEVICE_INLINE C sum(Term term) const {
    return fold(0, term, [](C a, C b) { return a + b; });
  }

  // Stores result(column, values) for each pack.
  template <class Result>
  ANYDEVICE_INLINE void write(Result result) const {
    visit([&](int64_t column, const Values& x) {
      const int64_t stride = p_.row.stride[0];
      store_pack(out_ + column * stride, stride, size_ - column, p_.out.packed,
                 narrow<T>(result(column, x)));
    });
  }

  // A pack of a contiguous vector that is as long as the row.
  ANYDEVICE_INLINE Values beside(const Array& vector, int64_t column) const {
    return widen(load_pack<N>(static_cast<const T*>(vector.data) + column, 1, size_ - column,
                              vector.packed));
  }

 private:
  ANYDEVICE_INLINE Pack<T, N> load(int64_t column) const {
    const int64_t stride = p_.row.stride[1];
    return load_pack<N>(in_ + column * stride, stride, size_ - column, p_.in.packed);
  }

  template <class Body>
  ANYDEVICE_INLINE void visit(Body body) const {
#pragma unroll
    for (int pack = 0; pack < kHeldPacks; ++pack) {
      if (first_ + pack * step_ < size_) body(first_ + pack * step_, widen(held_[pack]));
    }
#pragma unroll 1
    for (int64_t column = first_ + kHeldPacks * step_; column < size_; column += step_) {
      body(column, widen(load(column)));
    }
  }

  const RowParams& p_;
  T* out_;
  const T* in_;
  int64_t size_;
  int first_;
  int step_;
  Pack<T, N> held_[kHeldPacks] = {};
};

template <class T>
ANYDEVICE_INLINE void softmax(const RowParams& p) {
  using C = Compute<T>;
  for_each_item(p.count, p.width, [&](int64_t number, int lane) {
    const Row<T> row(p, number, lane);
    // A NaN is missed here; it reaches the result through the sum.
    const C shift =
        row.fold(-infinity<C>(), [](C x) { return x; }, [](C a, C b) { return fmax(a, b); });
    const C total = row.sum([=](C x) { return exp(x - shift); });
    const bool plain = p.op == Op::Softmax;
    const C last = plain ? 1 / total : log(total);
    row.write([=](int64_t, const auto& values) {
      if (plain) return each(values, [=](C x) { return exp(x - shift) * last; });
      return each(values, [=](C x) { return x - shift - last; });
    });
  });
}

template <class T>
ANYDEVICE_INLINE void normalise(const RowParams& p) {
  using C = Compute<T>;
  const auto size = static_cast<C>(p.row.size);
  for_each_item(p.count, p.width, [&](int64_t number, int lane) {
    const Row<T> row(p, number, lane);
    const C mean = p.op == Op::LayerNorm ? row.sum([](C x) { return x; }) / size : 0;
    const C squares = row.sum([=](C x) { return (x - mean) * (x - mean); });
    const C scale = 1 / sqrt(squares / size + static_cast<C>(p.eps));
    row.write([&](int64_t column, const auto& values) {
      auto result = each(values, [=](C x) { return (x - mean) * scale; });
      if (p.weight.data != nullptr) {
        result = pairwise(result, row.beside(p.weight, column), [](C x, C w) { return x * w; });
      }
      if (p.bias.data != nullptr) {
        result = pairwise(result, row.beside(p.bias, column), [](C x, C b) { return x + b; });
      }
      return result;
    });
  });
}

#define ANYDEVICE_DEFINE(suffix, T)                                             \
  ANYDEVICE_KERNEL(softmax_##suffix, kRowThreads, RowParams) { softmax<T>(p); } \
  ANYDEVICE_KERNEL(normalise_##suffix, kRowThreads, RowParams) { normalise<T>(p); }
ANYDEVICE_FLOATS(ANYDEVICE_DEFINE)

}  // namespace anydevice::cuda
