// What the elementwise kernels share: each thread takes packs along the innermost level.
#pragma once

#include "backend/cuda/kernels/values.cuh"

namespace anydevice::cuda {

// One pack's place in every operand.
template <int N>
class Place {
 public:
  ANYDEVICE_INLINE Place(const MapParams& p, int64_t pack) : p_(p) {
    const int64_t row = p.loop.depth > 1 ? pack / p.packs_per_row : 0;
    column_ = (pack - row * p.packs_per_row) * N;
    row_ = p.loop.at(row, 1);
  }

  template <class T>
  ANYDEVICE_INLINE Pack<T, N> load(int operand) const {
    return load_pack<N>(first<T>(operand), stride(operand), left(), p_.packed[operand]);
  }

  // For an operand that is a scalar.
  template <class T>
  ANYDEVICE_INLINE Pack<T, N> repeat(int operand) const {
    T scalar;
    memcpy(&scalar, &p_.scalar[operand], sizeof scalar);
    return each(Pack<T, N>{}, [=](T) { return scalar; });
  }

  // For an operand that may be a scalar.
  template <class T>
  ANYDEVICE_INLINE Pack<T, N> load_or_repeat(int operand) const {
    if (!p_.is_scalar[operand]) return load<T>(operand);
    return repeat<T>(operand);
  }

  template <class T>
  ANYDEVICE_INLINE Pack<Value<T>, N> read(int operand) const {
    return load_values<T>(p_.format,
                          [&](auto element) { return load_or_repeat<decltype(element)>(operand); });
  }

  template <class T>
  ANYDEVICE_INLINE void write(const Pack<Value<T>, N>& values) const {
    store_values<T>(p_.format, values, [&](const auto& pack) { store(pack); });
  }

  // The place of the pack's first element along the innermost level.
  ANYDEVICE_INLINE int64_t column() const { return column_; }

  template <class T>
  ANYDEVICE_INLINE void store(const Pack<T, N>& pack) const {
    store_pack(first<T>(0), stride(0), left(), p_.packed[0], pack);
  }

 private:
  ANYDEVICE_INLINE int64_t stride(int operand) const { return p_.loop.levels[0].stride[operand]; }
  ANYDEVICE_INLINE int64_t left() const { return p_.loop.levels[0].size - column_; }

  template <class T>
  ANYDEVICE_INLINE T* first(int operand) const {
    return static_cast<T*>(p_.data[operand]) + row_.of[operand] + column_ * stride(operand);
  }

  const MapParams& p_;
  Loop::Offsets row_;
  int64_t column_;
};

}  // namespace anydevice::cuda
