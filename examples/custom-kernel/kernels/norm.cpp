#include "norm.h"

#include <cmath>

#include "anydevice/body.h"

using anydevice::Context;
using anydevice::TensorView;

static Rows rows_of(const TensorView& view) {
  Rows rows{view.data(), {1, 1}, {}};
  for (int i = 0; i < view.ndim() - 1; ++i) {
    if (i < 2) rows.sizes[i] = view.size(-2 - i);
    rows.strides[i] = view.stride(-2 - i);
  }
  return rows;
}

static Norm describe(const TensorView& x, const TensorView& residual, const TensorView* weight,
                     float eps, const TensorView& out, const TensorView& scale) {
  return {rows_of(x),
          rows_of(residual),
          weight ? weight->data() : nullptr,
          out.data(),
          scale.data<float>(),
          x.size(-1),
          eps,
          x.dtype()};
}

static void norm_cpu(const Context& context, const TensorView& x, const TensorView& residual,
                     const TensorView* weight, float eps, const TensorView& out,
                     const TensorView& scale) {
  const Norm norm = describe(x, residual, weight, eps, out, scale);
  with_float_type(norm.dtype, [&](auto zero) {
    using T = decltype(zero);
    context.parallel_for(scale.numel(), 16384 / (norm.width + 1), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        norm.write<T>(row, 0, 1, 1 / std::sqrt(norm.add<T>(row, 0, 1) / norm.width + eps));
      }
    });
  });
}
ANYDEVICE_BODY(norm_cpu);

static void norm_cuda(const Context& context, const TensorView& x, const TensorView& residual,
                      const TensorView* weight, float eps, const TensorView& out,
                      const TensorView& scale) {
  const Norm norm = describe(x, residual, weight, eps, out, scale);
  context.launch("add_rms_norm", {scale.numel(), kThreads}, norm);
}
ANYDEVICE_BODY(norm_cuda);
