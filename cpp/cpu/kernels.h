// The CPU's kernels, for one instruction set.
#pragma once

#include "common/call.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

void copy(const Call& call);
void unary(const Call& call);
void binary(const Call& call);
void reduce(const Call& call);
void rows(const Call& call);
void take(const Call& call);
void top_k(const Call& call);
void matmul(const Call& call);
void attention(const Call& call);

extern const Kernels kKernels;

}  // namespace anydevice::cpu::ANYDEVICE_ISA
