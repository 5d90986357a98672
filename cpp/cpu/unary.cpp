// Elementwise functions of one tensor.

#include "cpu/elementary.h"
#include "cpu/kernels.h"
#include "cpu/map.h"
#include "cpu/span.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

template <Op kOp, class V>
ANYDEVICE_INLINE V apply(V x) {
  if constexpr (kOp == Op::Negative) return -x;
  if constexpr (kOp == Op::Abs) return absolute(x);
  if constexpr (kOp == Op::Exp) return exp(x);
  if constexpr (kOp == Op::Log) return log(x);
  if constexpr (kOp == Op::Sqrt) return square_root(x);
  if constexpr (kOp == Op::Tanh) return tanh(x);
  if constexpr (kOp == Op::Sigmoid) return logistic(splat<V>(1), x);
  if constexpr (kOp == Op::Relu) return max_or_second(V{}, x);
  if constexpr (kOp == Op::Silu) return logistic(x, x);
  if constexpr (kOp == Op::Gelu) return x * normal_cdf(x);
  if constexpr (kOp == Op::GeluTanh) {
    return logistic(x, x * mul_add(x * x, splat<V>(kGeluCubic), splat<V>(kGeluLinear)));
  }
}

template <Op kOp, class T>
void run_unary(const Run& run) {
  const auto* in = static_cast<const T*>(run.in[0]);
  generate(static_cast<T*>(run.out), run.count, run.streaming,
           [in](int64_t i, auto width) { return apply<kOp>(load(in + i, width)); });
}

}  // namespace

RunKernel unary_kernel(Op op, DType dtype) {
  return with_float(dtype, [op](auto tag) -> RunKernel {
    using T = typename decltype(tag)::type;
    switch (op) {
      case Op::Negative:
        return run_unary<Op::Negative, T>;
      case Op::Abs:
        return run_unary<Op::Abs, T>;
      case Op::Exp:
        return run_unary<Op::Exp, T>;
      case Op::Log:
        return run_unary<Op::Log, T>;
      case Op::Sqrt:
        return run_unary<Op::Sqrt, T>;
      case Op::Tanh:
        return run_unary<Op::Tanh, T>;
      case Op::Sigmoid:
        return run_unary<Op::Sigmoid, T>;
      case Op::Relu:
        return run_unary<Op::Relu, T>;
      case Op::Silu:
        return run_unary<Op::Silu, T>;
      case Op::Gelu:
        return run_unary<Op::Gelu, T>;
      case Op::GeluTanh:
        return run_unary<Op::GeluTanh, T>;
      default:
        fail_no_kernel(op);
    }
  });
}

void unary(const Call& call) {
  const bool cheap = call.op == Op::Negative || call.op == Op::Abs || call.op == Op::Relu;
  map(call, unary_kernel(call.op, call.outputs[0].dtype()), cheap ? 1 : 4);
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
