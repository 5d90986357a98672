#include "rope.h"

#include "rotate.h"

static Rotation describe(View x, View cos, View sin, View out) {
  const auto strided = [](View v) {
    return Strided{v.data<float>(), {v.stride(0), v.stride(-2), v.stride(-1)}};
  };
  return {strided(x), strided(cos), strided(sin), strided(out), x.size(0) * x.size(1),
          x.size(1),  cos.size(1)};
}

void rope_cpu(const anydevice::Context& context, View x, View cos, View sin, View out) {
  const Rotation r = describe(x, cos, sin, out);
  context.parallel_for(r.rows, 16384 / r.half, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t i = 0; i < r.half; ++i) r.rotate(row / r.length, row % r.length, i);
    }
  });
}

void rope_cuda(const anydevice::Context& context, View x, View cos, View sin, View out) {
  const Rotation r = describe(x, cos, sin, out);
  context.launch("rope", {(r.rows * r.half + 255) / 256, 256}, r);
}
