// The rare elementwise functions, whose length would cost the others registers and time to load.

#include "backend/cuda/kernels/elementwise.cuh"

namespace anydevice::cuda {

#define ANYDEVICE_DEFINE(suffix, T)                                                 \
  ANYDEVICE_KERNEL(rare_unary_##suffix, kThreads, MapParams) { unary<T, true>(p); } \
  ANYDEVICE_KERNEL(rare_binary_##suffix, kThreads, MapParams) { binary<T, true>(p); }
ANYDEVICE_FLOATS(ANYDEVICE_DEFINE)

}  // namespace anydevice::cuda
