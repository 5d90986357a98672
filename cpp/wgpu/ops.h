// The kernel of each family; see `Kernels` in common/call.h.
#pragma once

#include "common/call.h"

namespace anydevice::wgpu {

Kernel copy, zero, unary, binary, reduce, rows, take, top_k, matmul, attention;

}  // namespace anydevice::wgpu
