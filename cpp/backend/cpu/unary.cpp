// Elementwise functions of one tensor.

#include "backend/cpu/elementary.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/map.h"
#include "backend/cpu/rare.h"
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
ANYDEVICE_INLINE V apply(OpTag<Op::Trunc>, V x) {
  return round_lanes<Rounding::TowardZero>(x);
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Sign>, V x) {
  return x > 0 ? splat<V>(1) : (x < 0 ? splat<V>(-1) : x);
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::BitwiseInvert>, V x) {
  return ~x;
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

// The rare functions are not inlined, so the half types share float32's code.

template <class V>
__attribute__((noinline)) V apply(OpTag<Op::Expm1>, V x) {
  return unless_tiny(x, 4 * quarter_expm1(x));
}

template <class V>
__attribute__((noinline)) V apply(OpTag<Op::Log1p>, V x) {
  return log1p(x);
}

template <class V>
__attribute__((noinline)) V apply(OpTag<Op::Log2>, V x) {
  return log2(x);
}

template <class V>
__attribute__((noinline)) V apply(OpTag<Op::Log10>, V x) {
  return log10(x);
}

template <class V>
__attribute__((noinline)) V apply(OpTag<Op::Tan>, V x) {
  return sine_or_cosine<false>(x) / sine_or_cosine<true>(x);
}

template <class V>
__attribute__((noinline)) V apply(OpTag<Op::Asin>, V x) {
  return atan2(x, square_root((1 - x) * (1 + x)));
}

template <class V>
__attribute__((noinline)) V apply(OpTag<Op::Acos>, V x) {
  return atan2(square_root((1 - x) * (1 + x)), x);
}

template <class V>
__attribute__((noinline)) V apply(OpTag<Op::Atan>, V x) {
  return atan2(x, splat<V>(1));
}

template <class V>
__attribute__((noinline)) V apply(OpTag<Op::Sinh>, V x) {
  const V q = quarter_expm1(absolute(x));
  return unless_tiny(x, with_sign(q + q + q / (q + Lane<V>{0.25}) / 2, x));
}

template <class V>
__attribute__((noinline)) V apply(OpTag<Op::Cosh>, V x) {
  const V quarter = quarter_expm1(absolute(x)) + Lane<V>{0.25};
  return quarter + quarter + Lane<V>{0.125} / quarter;
}

template <class V>
__attribute__((noinline)) V apply(OpTag<Op::Asinh>, V x) {
  return with_sign(
      log_with_root(absolute(x), x * x / (1 + square_root(mul_add(x, x, splat<V>(1))))), x);
}

template <class V>
__attribute__((noinline)) V apply(OpTag<Op::Acosh>, V x) {
  return x < 1 ? not_a_number<V>() : log_with_root(x - 1, square_root((x - 1) * (x + 1)));
}

template <class V>
__attribute__((noinline)) V apply(OpTag<Op::Atanh>, V x) {
  const V size = absolute(x);
  return with_sign(log1p(2 * size / (1 - size)) / 2, x);
}

template <Op kOp, class T>
void run_rare(const Run& run) {
  for_each_vector<Compute<T>>(
      run.count, [out = static_cast<T*>(run.out), in = static_cast<const T*>(run.in[0])](
                     int64_t i, auto width) {
        store(out + i, apply(OpTag<kOp>{}, load(in + i, width)), width);
      });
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
      if constexpr (is_rare(kOp)) {
        return run_rare<kOp, T>;
      } else if constexpr (kIsFloat<T> || kOp == Op::LogicalNot) {
        return run_unary<kOp, T>;
      } else if constexpr (kOp == Op::Floor || kOp == Op::Ceil || kOp == Op::Round ||
                           kOp == Op::Trunc) {
        return run_unary<Op::Floor, BitsOf<T>>;
      } else if constexpr (kOp == Op::Abs && kSame<T, BitsOf<T>>) {
        return run_unary<Op::Floor, T>;
      } else {
        return run_unary<kOp, If<kOp == Op::Negative || kOp == Op::BitwiseInvert, BitsOf<T>, T>>;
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
                     op == Op::Ceil || op == Op::Round || op == Op::LogicalNot || op == Op::Trunc ||
                     op == Op::Sign || op == Op::BitwiseInvert;
  map(elementwise(call, call.x), unary_kernel(op, call.out.dtype()), cheap ? 1 : 4);
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
