// The host side of the CUDA kernels: what to launch for each call, and in what shape.
#pragma once

#include <string>

#include "common/plan.h"
#include "cuda/kernels/params.h"

namespace anydevice::cuda {

Kernel copy, unary, binary, reduce, rows, take, top_k, matmul, attention;

extern const Kernels kKernels;

// Such as "unary_f32".
std::string kernel_name(const char* stem, DType dtype);

// The same loop, in which kernels can read level 0 even if there are no levels.
Loop with_innermost(Loop loop);

// Whether every step of `loop` from level `first` outward moves `operand` by whole packs.
bool steps_by_packs(const Loop& loop, int first, int operand, int pack);

// `view`, whose packs of `pack` elements lie `stride` apart within, and start where `aligned` says.
Array array(const TensorView& view, int pack, int64_t stride, bool aligned);

// The least power of two that is not below `value`.
int64_t power_of_two_from(int64_t value);

// How many threads it takes to keep the device busy.
int64_t busy_threads(const Call& call);

// `wanted`, or fewer where that is more than is useful. Every kernel loops over what is left.
int64_t limit_blocks(const Call& call, int64_t wanted);

// Launches enough blocks of `threads` for `items`, each of which takes `width` threads.
template <class Params>
void launch(const Call& call, const std::string& name, int64_t items, int width, int threads,
            const Params& params) {
  const int64_t blocks = limit_blocks(call, ceil_div(items, threads / width));
  call.context.launch(name.c_str(), {blocks, threads}, params);
}

}  // namespace anydevice::cuda
