// Elementwise functions of two tensors, or of a tensor and a number.

#include "cpu/elementary.h"
#include "cpu/kernels.h"
#include "cpu/map.h"
#include "cpu/span.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Add>, V a, V b) {
  return a + b;
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Subtract>, V a, V b) {
  return a - b;
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Multiply>, V a, V b) {
  return a * b;
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Divide>, V a, V b) {
  return a / b;
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Maximum>, V a, V b) {
  return maximum(a, b);
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Minimum>, V a, V b) {
  return minimum(a, b);
}

// These need no loop of their own for a fixed value on the left.
template <Op kOp>
inline constexpr bool kCommutes =
    kOp == Op::Add || kOp == Op::Multiply || kOp == Op::Maximum || kOp == Op::Minimum;

template <Op kOp, class T>
void run_binary(const Run& run) {
  using C = Compute<T>;
  auto* out = static_cast<T*>(run.out);
  const auto* a = static_cast<const T*>(run.in[0]);
  const auto* b = static_cast<const T*>(run.in[1]);
  const bool has_number = run.options->number_side >= 0;
  const int fixed_side = has_number ? run.options->number_side : run.repeated;
  if (fixed_side < 0) {
    return generate(out, run.count, run.streaming, [a, b](int64_t i, auto width) {
      return apply(OpTag<kOp>{}, load(a + i, width), load(b + i, width));
    });
  }
  const auto fixed =
      splat<Vec<C>>(has_number ? run.options->number<C>() : load_one(fixed_side == 0 ? a : b));
  const T* in = has_number || fixed_side == 1 ? a : b;
  if (!kCommutes<kOp> && fixed_side == 0) {
    generate(out, run.count, run.streaming, [in, fixed](int64_t i, auto width) {
      return apply(OpTag<kOp>{}, fixed, load(in + i, width));
    });
  } else {
    generate(out, run.count, run.streaming, [in, fixed](int64_t i, auto width) {
      return apply(OpTag<kOp>{}, load(in + i, width), fixed);
    });
  }
}

}  // namespace

void binary(const Call& call) {
  const RunKernel kernel = with_arithmetic(call.outputs[0].dtype(), [&](auto tag) {
    using T = typename decltype(tag)::type;
    return with_op<Family::Binary, T>(call.op, [](auto op) -> RunKernel {
      return run_binary<decltype(op)::kValue, Wrapping<T>>;
    });
  });
  map(call, kernel, 1);
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
