// Runs an elementwise op over any layout, by handing it contiguous runs.
#pragma once

#include "common/call.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

struct Run {
  void* out;
  const void* in[2];
  int64_t count;
  bool streaming = false;
  // The input of a binary op that is one element for the whole run, or -1.
  int repeated = -1;
  const Options* options = nullptr;
};

using RunKernel = void (*)(const Run&);

// `cost` is the time per element, with an addition as 1.
void map(const Call& call, RunKernel kernel, int64_t cost);

RunKernel unary_kernel(Op op, DType dtype);

}  // namespace anydevice::cpu::ANYDEVICE_ISA
