// The CPU's kernels, for one instruction set.
#pragma once

#include "common/call.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

Kernel copy, zero, unary, binary, reduce, rows, take, top_k, matmul, attention;

extern const Kernels kKernels;

}  // namespace anydevice::cpu::ANYDEVICE_ISA
