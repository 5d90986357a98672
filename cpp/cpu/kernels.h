// The CPU's kernels, for one instruction set.
#pragma once

#include "common/call.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

Kernel copy, zero, arange, unary, binary, compare, where, clip, reduce, scan, rows, take, put,
    top_k, sort, matmul, attention;

extern const Kernels kKernels;

}  // namespace anydevice::cpu::ANYDEVICE_ISA
