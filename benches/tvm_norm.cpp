// The example's kernel behind Apache tvm-ffi, with the checks of the example's own `check`.

#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>

#include <algorithm>
#include <cmath>

#include "norm.h"

using View = tvm::ffi::TensorView;

static Rows rows_of(View view) {
  Rows rows{view.data_ptr(), {1, 1}, {}};
  for (int i = 0; i < view.ndim() - 1; ++i) {
    if (i < 2) rows.sizes[i] = view.size(view.ndim() - 2 - i);
    rows.strides[i] = view.stride(view.ndim() - 2 - i);
  }
  return rows;
}

static bool fits(View view, const int64_t* begin, const int64_t* end) {
  return view.device().device_type == kDLCPU && view.dtype() == DLDataType{kDLFloat, 32, 1} &&
         std::equal(view.shape().begin(), view.shape().end(), begin, end) &&
         view.stride(view.ndim() - 1) == 1;
}

static void add_rms_norm(View x, View residual, View weight, float eps, View out, View scale) {
  const int64_t* shape = x.shape().begin();
  const int64_t* end = x.shape().end();
  TVM_FFI_ICHECK(x.ndim() >= 2 && x.ndim() <= 4 && fits(x, shape, end) &&
                 fits(residual, shape, end) && fits(weight, end - 1, end));
  TVM_FFI_ICHECK(fits(out, shape, end) && fits(scale, shape, end - 1) && out.IsContiguous() &&
                 scale.IsContiguous());
  const Norm norm{rows_of(x),
                  rows_of(residual),
                  weight.data_ptr(),
                  out.data_ptr(),
                  static_cast<float*>(scale.data_ptr()),
                  end[-1],
                  eps,
                  anydevice::DType::Float32};
  for (int64_t row = 0; row < scale.numel(); ++row) {
    norm.write<float>(row, 0, 1, 1 / std::sqrt(norm.add<float>(row, 0, 1) / norm.width + eps));
  }
}

// NOLINTNEXTLINE(clang-diagnostic-unused-parameter): the macro's own
TVM_FFI_DLL_EXPORT_TYPED_FUNC(add_rms_norm, add_rms_norm);
