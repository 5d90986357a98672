// Elementwise functions of one tensor.

#include "backend/cpu/elementary.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/map.h"
#include "backend/cpu/span.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Negative>, V x) {
  if constexpr (kIsFloat<Lane<V>>) return -x;
  return bit_cast<V>(-bits(x));
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Abs>, V x) {
  return absolute(x);
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Floor>, V x) {
  return round_lanes<Rounding::Down>(x);
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Ceil>, V x) {
  return round_lanes<Rounding::Up>(x);
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Round>, V x) {
  return round_lanes<Rounding::Nearest>(x);
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::LogicalNot>, V x) {
  return x ^ 1;
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Exp>, V x) {
  return exp(x);
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Log>, V x) {
  return log(x);
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Sqrt>, V x) {
  return square_root(x);
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Sin>, V x) {
  return sine_or_cosine<false>(x);
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Cos>, V x) {
  return sine_or_cosine<true>(x);
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Tanh>, V x) {
  return tanh(x);
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Sigmoid>, V x) {
  return logistic(splat<V>(1), x);
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Relu>, V x) {
  return max_or_second(V{}, x);
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Silu>, V x) {
  return logistic(x, x);
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Gelu>, V x) {
  return x * normal_cdf(x);
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::GeluTanh>, V x) {
  return logistic(x, x * mul_add(x * x, splat<V>(kGeluCubic), splat<V>(kGeluLinear)));
}

template <Op kOp, class T>
void run_unary(const Run& run) {
  const auto* in = static_cast<const T*>(run.in[0]);
  generate(static_cast<T*>(run.out), run.count, run.streaming,
           [in](int64_t i, auto width) { return apply(OpTag<kOp>{}, load(in + i, width)); });
}

}  // namespace

RunKernel unary_kernel(Op op, DType dtype) {
  return with_ordered(dtype, [op](auto tag) -> RunKernel {
    using T = typename decltype(tag)::type;
    return with_op<Family::Unary, T>(op, [](auto which) -> RunKernel {
      constexpr Op kOp = decltype(which)::kValue;
      // Integers share kernels where their sign makes no difference, and rounding changes none.
      if constexpr (kIsFloat<T> || kOp == Op::LogicalNot) {
        return run_unary<kOp, T>;
      } else if constexpr (kOp == Op::Floor || kOp == Op::Ceil || kOp == Op::Round) {
        return run_unary<Op::Floor, BitsOf<T>>;
      } else if constexpr (kOp == Op::Abs && kSame<T, BitsOf<T>>) {
        return run_unary<Op::Floor, T>;
      } else {
        return run_unary<kOp, If<kOp == Op::Negative, BitsOf<T>, T>>;
      }
    });
  });
}

RunKernel activation_kernel(Activation activation, DType dtype) {
  switch (activation) {
    case Activation::Identity:
      return nullptr;
    case Activation::Relu:
      return unary_kernel(Op::Relu, dtype);
    case Activation::Gelu:
      return unary_kernel(Op::Gelu, dtype);
    case Activation::Silu:
      return unary_kernel(Op::Silu, dtype);
  }
  fail_no_kernel(Op::Matmul);
}

void compute(const UnaryCall& call) {
  const Op op = call.op;
  const bool cheap = op == Op::Negative || op == Op::Abs || op == Op::Relu || op == Op::Floor ||
                     op == Op::Ceil || op == Op::Round || op == Op::LogicalNot;
  map(elementwise(call, call.x), unary_kernel(op, call.out.dtype()), cheap ? 1 : 4);
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
