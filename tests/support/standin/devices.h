// The stand-in driver's devices.
#pragma once

#include <cuda.h>

#include "machine.h"

namespace standin {

// Success once cuInit has succeeded in this very process, and otherwise the driver's error.
CUresult status();

// In CUDA's order, fixed by cuInit.
std::vector<Card>& visible();

// For the start of an entry point.
#define STANDIN_TRY(call)                                                      \
  do {                                                                         \
    if (const CUresult result = (call); result != CUDA_SUCCESS) return result; \
  } while (false)

CUresult check_device(CUdevice device);

}  // namespace standin
