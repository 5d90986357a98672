// The host side of each family's CUDA kernels: which to launch for a call, and with what.
#pragma once

#include "common/call.h"

namespace anydevice::cuda {

Kernel copy, zero, unary, binary, reduce, rows, take, top_k, matmul, attention;

}  // namespace anydevice::cuda
