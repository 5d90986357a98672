#include "backend/cpu/kernels.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

const Kernels kKernels = {
    copy, zero, arange, unary, binary, compare, where,     clip, reduce,           scan,
    rows, take, put,    top_k, sort,   matmul,  attention, rope, quantized_linear, dequantize};

}  // namespace anydevice::cpu::ANYDEVICE_ISA
