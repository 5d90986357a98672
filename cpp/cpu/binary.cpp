// Elementwise functions of two tensors, or of a tensor and a number.

#include "cpu/division.h"
#include "cpu/elementary.h"
#include "cpu/kernels.h"
#include "cpu/map.h"
#include "cpu/power.h"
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
ANYDEVICE_INLINE V apply(OpTag<Op::FloorDivide>, V a, V b) {
  return divide_lanes(a, b).quotient;
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Remainder>, V a, V b) {
  return divide_lanes(a, b).remainder;
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::Pow>, V a, V b) {
  if constexpr (kIsFloat<Lane<V>>) {
    return float_power(a, b);
  } else {
    return integer_power(a, b);
  }
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::LogicalAnd>, V a, V b) {
  return a & b;
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::LogicalOr>, V a, V b) {
  return a | b;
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
    kOp == Op::Add || kOp == Op::Multiply || kOp == Op::Maximum || kOp == Op::Minimum ||
    kOp == Op::LogicalAnd || kOp == Op::LogicalOr;

// These take far longer than loading their operands.
template <Op kOp>
inline constexpr bool kIsSlow = kOp == Op::FloorDivide || kOp == Op::Remainder || kOp == Op::Pow;

// These give the same bits for signed and unsigned integers.
template <Op kOp>
inline constexpr bool kIgnoresSign = kOp == Op::Add || kOp == Op::Subtract || kOp == Op::Multiply;

template <Op kOp, class T>
void run_binary(const Run& run) {
  using C = Compute<T>;
  auto* out = static_cast<T*>(run.out);
  const auto* a = static_cast<const T*>(run.in[0]);
  const auto* b = static_cast<const T*>(run.in[1]);
  const bool has_number = run.options->number_side >= 0;
  const int fixed_side = has_number ? run.options->number_side : run.repeated - 1;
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

// A slow op has one short loop for all three kinds of run, which keeps the build small.
template <Op kOp, class T>
void run_slow_binary(const Run& run) {
  using V = Vec<Compute<T>>;
  const int side = run.options->number_side;  // NOLINT(bugprone-signed-char-misuse)
  const auto* a = static_cast<const T*>(run.in[0]);
  const auto* b = static_cast<const T*>(run.in[side < 0 ? 1 : 0]);
  const bool fixed_a = side == 0 || run.repeats(0);
  const bool fixed_b = side == 1 || run.repeats(1);
  const V fixed =
      splat<V>(side >= 0 ? run.options->number<Compute<T>>() : load_one(fixed_a ? a : b));
  auto* out = static_cast<T*>(run.out);
  for_each_vector<Compute<T>>(run.count, [=](int64_t i, auto width) {
    // Ones, since zeros past the end would send the whole vector down a slow path.
    const V x = fixed_a ? fixed : pad(load(a + i, width), width, 1);
    const V y = fixed_b ? fixed : pad(load(b + i, width), width, 1);
    store(out + i, apply(OpTag<kOp>{}, x, y), width);
  });
}

// The commonest exponents need no logarithm. Returns whether `run` had one of them.
template <class T>
bool run_simple_power(const Run& run) {
  using V = Vec<Compute<T>>;
  const auto each = [&](auto power) {
    const auto* in = static_cast<const T*>(run.in[0]);
    generate(static_cast<T*>(run.out), run.count, run.streaming,
             [=](int64_t i, auto width) { return power(load(in + i, width)); });
    return true;
  };
  // Unlike a square root, this power is +0 for -0, and infinite for -inf.
  const auto root = [](V x) { return x == -kInfinity<Compute<T>> ? -x : square_root(x + 0); };
  const double exponent = run.options->number_side == 1 ? run.options->real : 0;
  if (exponent == 2) return each([](V x) { return x * x; });
  if (exponent == 3) return each([](V x) { return x * x * x; });
  if (exponent == -1) return each([](V x) { return 1 / x; });
  if (exponent == -2) return each([](V x) { return 1 / x / x; });
  if (exponent == 0.5) return each(root);
  if (exponent == -0.5) return each([=](V x) { return 1 / root(x); });
  return false;
}

template <Op kOp, class T>
RunKernel binary_kernel() {
  if constexpr (kOp == Op::Pow && kIsFloat<T>) {
    return [](const Run& run) {
      if (!run_simple_power<T>(run)) run_slow_binary<kOp, T>(run);
    };
  } else if constexpr (kIsSlow<kOp>) {
    return run_slow_binary<kOp, T>;
  } else {
    return run_binary<kOp, If<kIgnoresSign<kOp>, Wrapping<T>, T>>;
  }
}

}  // namespace

void binary(const Call& call) {
  with_ordered(call.outputs[0].dtype(), [&](auto tag) {
    using T = typename decltype(tag)::type;
    with_op<Family::Binary, T>(call.op, [&](auto op) {
      constexpr Op kOp = decltype(op)::kValue;
      map(call, binary_kernel<kOp, T>(), kIsSlow<kOp> ? 4 : 1, call.input_count - 1);
    });
  });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
