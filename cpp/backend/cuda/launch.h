// Launching the built-in CUDA kernels.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "backend/cuda/kernels/params.h"
#include "backend/gpu_common/schedule.h"

namespace anydevice::cuda {

gpu::Limits limits_of(const Call& call);
int64_t processors_of(const Call& call);

// For a kernel whose blocks take one item at a time.
inline Grid blocks_for(const Call& call, int64_t items, int threads) {
  return gpu::grid_for(limits_of(call), items, threads, threads);
}

// Whether the GPU runs the kernels of the *_sm80.cu files.
bool has_tensor_cores(const Call& call);
// Tensor cores cut their sums off rather than round them, so longer ones are taken in parts.
inline constexpr int64_t kLongestTensorSum = 16384;

// Whether the view's address, and each of these strides of it, is a multiple of `bytes`.
bool is_aligned(const TensorView& view, std::initializer_list<int64_t> strides, int bytes);

// Such as "unary_f32". Bool and the integers but uint64 share "unary_int".
std::string kernel_name(const std::string& stem, DType dtype);

// For two inputs: "tiled_f32", or "tiled_f32_f16" where their dtypes differ.
std::string kernel_name(const std::string& stem, const TensorView& first, const TensorView& second);

// Starts the kernel `name` of kernels/FILE.cu on the call's stream, with one argument.
void launch(const Call& call, std::string_view file, const std::string& name, Grid grid,
            const void* argument, size_t bytes);

template <class Params>
void launch(const Call& call, std::string_view file, const std::string& name, Grid grid,
            const Params& params) {
  launch(call, file, name, grid, &params, sizeof params);
}

// Copies a few bytes to the device as the arguments of launches, or returns false if they are many.
// The driver's own copy from memory that is not pinned may first wait for the stream.
bool upload_by_launches(int index, void* to, const void* from, size_t bytes, void* stream);

// For Backend::list_kernels.
std::string list_kernels(int index);

}  // namespace anydevice::cuda
