// Elementwise functions of two tensors, or of a tensor and a number.

#include "backend/cuda/kernels/elementwise.cuh"

namespace anydevice::cuda {

#define ANYDEVICE_DEFINE(suffix, T) \
  ANYDEVICE_KERNEL(binary_##suffix, kThreads, MapParams) { binary<T, false>(p); }
ANYDEVICE_ORDERED(ANYDEVICE_DEFINE)

}  // namespace anydevice::cuda
