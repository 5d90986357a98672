#include "norm.h"

extern "C" __global__ void add_rms_norm(Norm norm) {
  __shared__ float squares[kThreads];
  const unsigned thread = threadIdx.x;
  with_float_type(norm.dtype, [&](auto zero) {
    using T = decltype(zero);
    squares[thread] = norm.add<T>(blockIdx.x, thread, kThreads);
    __syncthreads();
    for (unsigned half = kThreads / 2; half > 0; half /= 2) {
      if (thread < half) squares[thread] += squares[thread + half];
      __syncthreads();
    }
    norm.write<T>(blockIdx.x, thread, kThreads, 1 / sqrtf(squares[0] / norm.width + norm.eps));
  });
}
