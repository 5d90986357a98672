// The host side of each family's CUDA kernels: which to launch for a call, and with what.
#pragma once

#include "ops/call.h"

namespace anydevice::cuda {

Kernel copy, zero, arange, unary, binary, compare, where, clip, reduce, scan, rows, take, put,
    top_k, sort, matmul, attention, rope, quantized_linear, dequantize;

}  // namespace anydevice::cuda
