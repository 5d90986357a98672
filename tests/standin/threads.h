// What the stand-in driver and the kernels that it runs share.
#pragma once

#include <cstddef>
#include <cstdint>

namespace standin {

struct Index {
  unsigned x, y, z;
};

// A kernel's library exports one of these as standin_NAME.
struct Kernel {
  void (*run)(const char* arguments);
  size_t argument_bytes;
};

// Runs every block, one after another. False if a warp's threads disagree on a shuffle.
bool run_grid(const Kernel& kernel, const char* arguments, unsigned blocks, unsigned threads);

void barrier();
// The word that `lane` of this warp passed.
uint32_t shuffle(uint32_t word, unsigned lane);

}  // namespace standin

extern standin::Index threadIdx, blockIdx, blockDim, gridDim;
