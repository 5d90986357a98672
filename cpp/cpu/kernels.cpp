#include "cpu/kernels.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

const Kernels kKernels = {copy, zero, unary, binary, reduce, rows, take, top_k, matmul, attention};

}  // namespace anydevice::cpu::ANYDEVICE_ISA
