// Elementwise functions of two tensors, or of a tensor and a number.

#include "cpu/elementary.h"
#include "cpu/kernels.h"
#include "cpu/map.h"
#include "cpu/span.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

template <Op kOp, class V>
ANYDEVICE_INLINE V apply(V a, V b) {
  if constexpr (kOp == Op::Add) return a + b;
  if constexpr (kOp == Op::Subtract) return a - b;
  if constexpr (kOp == Op::Multiply) return a * b;
  if constexpr (kOp == Op::Divide) return a / b;
  if constexpr (kOp == Op::Maximum) return maximum(a, b);
  if constexpr (kOp == Op::Minimum) return minimum(a, b);
}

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
      return apply<kOp>(load(a + i, width), load(b + i, width));
    });
  }
  const auto fixed =
      splat<Vec<C>>(has_number ? run.options->number<C>() : load_one(fixed_side == 0 ? a : b));
  const T* in = has_number || fixed_side == 1 ? a : b;
  if ((kOp == Op::Subtract || kOp == Op::Divide) && fixed_side == 0) {
    generate(out, run.count, run.streaming,
             [in, fixed](int64_t i, auto width) { return apply<kOp>(fixed, load(in + i, width)); });
  } else {
    generate(out, run.count, run.streaming,
             [in, fixed](int64_t i, auto width) { return apply<kOp>(load(in + i, width), fixed); });
  }
}

template <class T>
RunKernel binary_kernel(Op op) {
  if (op == Op::Add) return run_binary<Op::Add, T>;
  if (op == Op::Subtract) return run_binary<Op::Subtract, T>;
  if (op == Op::Multiply) return run_binary<Op::Multiply, T>;
  if constexpr (kIsFloat<T>) {
    if (op == Op::Divide) return run_binary<Op::Divide, T>;
    if (op == Op::Maximum) return run_binary<Op::Maximum, T>;
    if (op == Op::Minimum) return run_binary<Op::Minimum, T>;
  }
  fail_no_kernel(op);
}

}  // namespace

void binary(const Call& call) {
  const RunKernel kernel = with_arithmetic(call.outputs[0].dtype(), [&](auto tag) {
    return binary_kernel<Wrapping<typename decltype(tag)::type>>(call.op);
  });
  map(call, kernel, 1);
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
