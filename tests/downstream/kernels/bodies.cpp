// The bodies of src/declared.rs.

#include "anydevice/body.h"
#include "anydevice/dispatch.h"

using namespace anydevice;

static void convert(const Context&, const TensorView& x, const TensorView& to) {
  dispatch<float, Float16, BFloat16>(x.dtype(), [&](auto from) {
    dispatch<float, Float16, BFloat16>(to.dtype(), [&](auto into) {
      for (int64_t i = 0; i < x.size(0); ++i) {
        const float value = to_float(x.data<decltype(from)>()[i * x.stride(0)]);
        to.data<decltype(into)>()[i * to.stride(0)] = from_float<decltype(into)>(value);
      }
    });
  });
}
ANYDEVICE_BODY(convert);

static void list(const Context&, bool a, int32_t b, int64_t c, float d, double e,
                 const TensorView* extra, const TensorView& out) {
  const double values[] = {a ? 1.0 : 0.0, 1.0 * b, 1.0 * c, d, e, extra ? 1.0 : 0.0};
  for (int i = 0; i < 6; ++i) out.data<float>()[i] = values[i];
}
ANYDEVICE_BODY(list);
