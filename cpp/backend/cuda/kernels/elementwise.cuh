// The kernels of unary and binary ops: either of the rare ones, or of all the others.
#pragma once

#include "backend/cuda/kernels/binary.cuh"
#include "backend/cuda/kernels/map.cuh"
#include "backend/cuda/kernels/unary.cuh"

namespace anydevice::cuda {

// Returns body(OpTag<op>{}), which is a `Result`.
template <Family kFamily, bool kRare, class T, class Result, class Body>
ANYDEVICE_INLINE Result with_own_op(Op op, const Body& body) {
  return with_op<kFamily, T>(op, [&](auto tag) -> Result {
    if constexpr (is_rare(decltype(tag)::kValue) == kRare) return body(tag);
    fail_no_kernel(op);
  });
}

template <class T, bool kRare>
ANYDEVICE_INLINE void unary(const MapParams& p) {
  for_each_index(p.packs, [&](int64_t pack) {
    const Place<kValuePack<T>> place(p, pack);
    const auto values = place.template read<T>(1);
    place.template write<T>(with_own_op<Family::Unary, kRare, T, Pack<Value<T>, kValuePack<T>>>(
        p.op, [&](auto op) { return each(values, [=](Value<T> x) { return apply(op, x); }); }));
  });
}

template <class T, bool kRare>
ANYDEVICE_INLINE void binary(const MapParams& p) {
  using C = Value<T>;
  for_each_index(p.packs, [&](int64_t pack) {
    const Place<kValuePack<T>> place(p, pack);
    const auto side = [&](int operand) {
      if constexpr (kIsHalf<T>) {
        // A number beside a half tensor is a float32.
        if (p.is_scalar[operand]) return place.template repeat<C>(operand);
      }
      return place.template read<T>(operand);
    };
    const auto a = side(1);
    const auto b = side(2);
    place.template write<T>(with_own_op<Family::Binary, kRare, T, Pack<C, kValuePack<T>>>(
        p.op, [&](auto op) { return pairwise(a, b, [=](C x, C y) { return apply(op, x, y); }); }));
  });
}

}  // namespace anydevice::cuda
