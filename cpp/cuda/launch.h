// Launching the built-in CUDA kernels.
#pragma once

#include <string>
#include <string_view>

#include "cuda/kernels/params.h"
#include "gpu/plan.h"

namespace anydevice::cuda {

gpu::Limits limits_of(const Call& call);

// Such as "unary_f32". Bool and the integers but uint64 share "unary_int".
std::string kernel_name(const std::string& stem, DType dtype);

// For a call's first two inputs: "tiled_f32", or "tiled_f32_f16" where their dtypes differ.
std::string kernel_name(const std::string& stem, const Call& call);

// Starts the kernel `name` of kernels/FILE.cu on the call's stream, with one argument.
void launch(const Call& call, std::string_view file, const std::string& name, Grid grid,
            const void* argument, size_t bytes);

template <class Params>
void launch(const Call& call, std::string_view file, const std::string& name, Grid grid,
            const Params& params) {
  launch(call, file, name, grid, &params, sizeof params);
}

// For Backend::list_kernels.
std::string list_kernels(int index);

}  // namespace anydevice::cuda
