// Elementwise functions of one tensor.

#include "backend/cuda/kernels/elementwise.cuh"

namespace anydevice::cuda {

#define ANYDEVICE_DEFINE(suffix, T) \
  ANYDEVICE_KERNEL(unary_##suffix, kThreads, MapParams) { unary<T, false>(p); }
ANYDEVICE_ORDERED(ANYDEVICE_DEFINE)

}  // namespace anydevice::cuda
