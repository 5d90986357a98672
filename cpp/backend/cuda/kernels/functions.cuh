// Functions of one float or double, on CUDA's own elementary functions.
#pragma once

#include "backend/cuda/kernels/pack.cuh"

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
ANYDEVICE_INLINE C activate(Activation activation, C x) {
  switch (activation) {
    case Activation::Identity:
      return x;
    case Activation::Relu:
      return relu(x);
    case Activation::Gelu:
      return gelu(x);
    case Activation::Silu:
      return logistic(x, x);
  }
  fail_no_kernel(Op::Matmul);
}

}  // namespace anydevice::cuda
