// Random bits. A thread makes four words.

#include "backend/cuda/kernels/pack.cuh"
#include "ops/random.h"

namespace anydevice::cuda {

ANYDEVICE_KERNEL(random_bits, kThreads, RandomParams) {
  for_each_index(p.blocks(), [&](int64_t block) { p.write_block(block); });
}

}  // namespace anydevice::cuda
