// Runs an elementwise op over any layout, by handing it contiguous runs.
#pragma once

#include "ops/call.h"
#include "ops/loop.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

inline constexpr int kMaxInputs = Loop::kOperands - 1;

// The number on one side of a binary op, which is then none of the run's inputs.
struct Number {
  // 0 or 1, or -1 if both sides are tensors.
  int side = -1;
  // It has the type that the op computes in.
  const void* value = nullptr;
};

struct Run {
  void* out;
  const void* in[kMaxInputs];
  int64_t count;
  bool streaming = false;
  // One bit for each input that is a single element for the whole run.
  int repeated = 0;
  Number number{};

  bool repeats(int input) const { return (repeated >> input & 1) != 0; }
};

using RunKernel = void (*)(const Run&);

// `cost` is the time per element, with an addition as 1. `most_repeated` is how many inputs the
// kernel can take as a single element.
void map(const Elementwise& call, RunKernel kernel, int64_t cost, int most_repeated = 0,
         Number number = {});

RunKernel unary_kernel(Op op, DType dtype);
RunKernel float_binary_kernel(Op op);
// Null for the identity.
RunKernel activation_kernel(Activation activation, DType dtype);
RunKernel cast_kernel(DType to, DType from);

}  // namespace anydevice::cpu::ANYDEVICE_ISA
