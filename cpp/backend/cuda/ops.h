// The host side of each family's CUDA kernels: which to launch for a call, and with what.
#pragma once

#include "ops/call.h"

namespace anydevice::cuda {

// One that is left out fails the link.
#define ANYDEVICE_FAMILY(family, fields) void compute(const family##Call& call);
#include "ops/families.def"
#undef ANYDEVICE_FAMILY

}  // namespace anydevice::cuda
