// The kernel of each family; see `Kernels` in ops/call.h.
#pragma once

#include "ops/call.h"

namespace anydevice::wgpu {

Kernel copy, zero, arange, unary, binary, compare, where, clip, reduce, scan, rows, take, put,
    top_k, sort, matmul, attention, rope, quantized_linear, dequantize;

}  // namespace anydevice::wgpu
