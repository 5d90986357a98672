// Functions of one float or double, on CUDA's own elementary functions.
#pragma once

#include "cuda/kernels/pack.cuh"

namespace anydevice::cuda {

// weight / (1 + e^-x).
template <class C>
ANYDEVICE_INLINE C logistic(C weight, C x) {
  return weight / (1 + exp(-x));
}

template <class C>
ANYDEVICE_INLINE C relu(C x) {
  return x < 0 ? 0 : x;
}

template <class C>
ANYDEVICE_INLINE C gelu(C x) {
  return x * (C(0.5) + C(0.5) * erf(x * C(0.70710678118654752440)));
}

template <class C>
ANYDEVICE_INLINE C activate(Op op, C x) {
  if (op == Op::Relu) return relu(x);
  if (op == Op::Gelu) return gelu(x);
  return op == Op::Silu ? logistic(x, x) : x;
}

}  // namespace anydevice::cuda
