// The CPU's kernels, for one instruction set.
#pragma once

#include "ops/call.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

Kernel copy, zero, arange, unary, binary, compare, where, clip, reduce, scan, rows, take, put,
    top_k, sort, matmul, attention, rope, quantized_linear, dequantize;

// Packs 1 to kPanelRows rows, which are as a GGUF file has them.
void pack_panel(QuantizedFormat format, uint8_t* panel, const uint8_t* from, int64_t rows,
                int64_t columns);

extern const Kernels kKernels;

}  // namespace anydevice::cpu::ANYDEVICE_ISA
