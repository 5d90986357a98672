#include "rotate.h"

extern "C" __global__ void rope(Rotation r) {
  const long long pair = static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
  const long long row = pair / r.half;
  if (row < r.rows) r.rotate(row / r.length, row % r.length, pair % r.half);
}
