// What the ways of computing a matrix product share on the host.
#pragma once

#include "backend/cuda/launch.h"

namespace anydevice::cuda {

// Whether each of an operand's matrices and lines starts at a multiple of 16 bytes. The operands
// are numbered as in `p.batch`.
bool has_aligned_lines(const MatmulParams& p, int operand, const TensorView& view,
                       int64_t line_stride);

// Divides the steps into about `wanted` parts, each a multiple of `step` long.
void split_steps(MatmulParams& p, int64_t wanted, int64_t step);

// The product `p`, with its bare sums going to dense scratch memory of this element size.
MatmulParams into_scratch(const Call& call, const MatmulParams& p, int itemsize);

// Adds the parts of the product `sums`, and writes them to `out` as `p` asks.
void finish_sums(const Call& call, const TensorView& out, const MatmulParams& p,
                 const MatmulParams& sums);

// Calls run(params) to compute `p`, by way of scratch memory if it has several parts.
template <class OwnCall, class Run>
void in_parts(const OwnCall& call, const MatmulParams& p, Run run) {
  if (p.parts == 1) return run(p);
  const MatmulParams sums = into_scratch(call, p, sizeof(float));
  run(sums);
  finish_sums(call, call.out, p, sums);
}

// The elements of a contiguous view of floats, or a copy of them if they are not aligned to 16
// bytes.
const void* aligned_data(const Call& call, const TensorView& view);

// Fills in the rest of `p` from its sizes and parts.
void launch_quantized_dots(const Call& call, QuantizedFormat format, QuantizedDotsParams p);

// False if cuBLAS is absent, or cannot take the layout.
bool multiply_by_blas(const MatmulCall& call, const MatmulParams& p);

}  // namespace anydevice::cuda
