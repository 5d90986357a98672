// The example's kernel behind Apache tvm-ffi, with the checks that the example's op makes.

#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>

#include "rotate.h"

using View = tvm::ffi::TensorView;

static Strided strided(View v) {
  TVM_FFI_ICHECK(v.device().device_type == kDLCPU && v.dtype() == (DLDataType{kDLFloat, 32, 1}));
  return {static_cast<float*>(v.data_ptr()),
          {v.stride(0), v.stride(v.ndim() - 2), v.stride(v.ndim() - 1)}};
}

static void rope(View x, View cos, View sin, View out) {
  TVM_FFI_ICHECK(x.ndim() == 3 && cos.ndim() == 2 && x.size(1) == cos.size(0) &&
                 x.size(2) == 2 * cos.size(1));
  const auto same_shape = [](View a, View b) {
    return std::equal(a.shape().begin(), a.shape().end(), b.shape().begin(), b.shape().end());
  };
  TVM_FFI_ICHECK(same_shape(cos, sin) && same_shape(x, out));
  const Rotation r{strided(x), strided(cos), strided(sin), strided(out), x.size(0) * x.size(1),
                   x.size(1),  cos.size(1)};
  for (int64_t row = 0; row < r.rows; ++row) {
    for (int64_t i = 0; i < r.half; ++i) r.rotate(row / r.length, row % r.length, i);
  }
}

// NOLINTNEXTLINE(clang-diagnostic-unused-parameter): the macro's own
TVM_FFI_DLL_EXPORT_TYPED_FUNC(rope, rope);
