// Elementwise functions of two tensors, or of a tensor and a number.

#include "backend/cpu/division.h"
#include "backend/cpu/elementary.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/map.h"
#include "backend/cpu/power.h"
#include "backend/cpu/rare.h"
#include "backend/cpu/span.h"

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
  // Floats have run_float_power().
  return integer_power(a, b);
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

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::LogicalXor>, V a, V b) {
  return a ^ b;
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::BitwiseAnd>, V a, V b) {
  return a & b;
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::BitwiseOr>, V a, V b) {
  return a | b;
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::BitwiseXor>, V a, V b) {
  return a ^ b;
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::LeftShift>, V a, V b) {
  constexpr int kLast = 8 * sizeof(Lane<V>) - 1;
  return bits(b) > kLast ? V{} : a << (b & kLast);
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::RightShift>, V a, V b) {
  constexpr int kLast = 8 * sizeof(Lane<V>) - 1;
  return bits(b) > kLast ? a >> kLast >> 1 : a >> (b & kLast);
}

template <class V>
ANYDEVICE_INLINE V apply(OpTag<Op::CopySign>, V a, V b) {
  return with_sign(a, b);
}

// The rare functions are not inlined, so the half types share float32's code.

template <class V>
__attribute__((noinline)) V apply(OpTag<Op::Atan2>, V a, V b) {
  return atan2(a, b);
}

template <class V>
__attribute__((noinline)) V apply(OpTag<Op::Hypot>, V a, V b) {
  return hypot(a, b);
}

template <class V>
__attribute__((noinline)) V apply(OpTag<Op::LogAddExp>, V a, V b) {
  // Two equal infinities have no difference.
  return maximum(a, b) + log1p(exp(a == b ? V{} : -absolute(a - b)));
}

template <class V>
__attribute__((noinline)) V apply(OpTag<Op::NextAfter>, V a, V b) {
  return next_after(a, b);
}

// These need no loop of their own for a fixed value on the left.
template <Op kOp>
inline constexpr bool kCommutes =
    kOp == Op::Add || kOp == Op::Multiply || kOp == Op::Maximum || kOp == Op::Minimum ||
    (kOp >= Op::LogicalAnd && kOp <= Op::BitwiseXor);

// These take far longer than loading their operands.
template <Op kOp>
inline constexpr bool kIsSlow = kOp == Op::FloorDivide || kOp == Op::Remainder || kOp == Op::Pow;

// These give the same bits for signed and unsigned integers.
template <Op kOp>
inline constexpr bool kIgnoresSign = kOp == Op::Add || kOp == Op::Subtract || kOp == Op::Multiply ||
                                     (kOp >= Op::BitwiseAnd && kOp <= Op::LeftShift);

template <Op kOp, class T>
void run_binary(const Run& run) {
  using C = Compute<T>;
  auto* out = static_cast<T*>(run.out);
  const auto* a = static_cast<const T*>(run.in[0]);
  const auto* b = static_cast<const T*>(run.in[1]);
  const bool has_number = run.number.side >= 0;
  const int fixed_side = has_number ? run.number.side : run.repeated - 1;
  if (fixed_side < 0) {
    return generate(out, run.count, run.streaming, [a, b](int64_t i, auto width) {
      return apply(OpTag<kOp>{}, load(a + i, width), load(b + i, width));
    });
  }
  const auto fixed =
      splat<Vec<C>>(has_number ? read<C>(run.number.value) : load_one(fixed_side == 0 ? a : b));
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

// Both sides of any kind of run. A slow op has one loop for them all, which keeps the build small.
template <class T>
class Sides {
  using V = Vec<Compute<T>>;

 public:
  explicit Sides(const Run& run) {
    const Number number = run.number;
    for (int side = 0; side < 2; ++side) {
      data_[side] = static_cast<const T*>(run.in[number.side < 0 ? side : 0]);
      if (number.side == side) fixed_ = splat<V>(read<Compute<T>>(number.value));
      if (run.repeats(side)) fixed_ = splat<V>(load_one(data_[side]));
      if (number.side == side || run.repeats(side)) data_[side] = nullptr;
    }
  }

  // It has ones past the end, where zeros would send the whole vector down a slow path.
  template <class Width>
  ANYDEVICE_INLINE V at(int side, int64_t i, Width width) const {
    return data_[side] == nullptr ? fixed_ : pad(load(data_[side] + i, width), width, 1);
  }

 private:
  const T* data_[2];
  V fixed_{};
};

template <Op kOp, class T>
void run_slow_binary(const Run& run) {
  auto* out = static_cast<T*>(run.out);
  for_each_vector<Compute<T>>(run.count, [out, sides = Sides<T>(run)](int64_t i, auto width) {
    store(out + i, apply(OpTag<kOp>{}, sides.at(0, i, width), sides.at(1, i, width)), width);
  });
}

template <class T>
void run_float_power(const Run& run) {
  using C = Compute<T>;
  const Sides<T> sides(run);
  Vec<C> x[kPowerVectors];
  Vec<C> y[kPowerVectors];
  for (int64_t first = 0; first < run.count; first += kPowerVectors * kLanes<C>) {
    const int64_t count = lesser(kPowerVectors * kLanes<C>, run.count - first);
    for_each_vector<C>(count, [&](int64_t i, auto width) {
      x[i / kLanes<C>] = sides.at(0, first + i, width);
      y[i / kLanes<C>] = sides.at(1, first + i, width);
    });
    float_powers(x, y, ceil_div(count, kLanes<C>));
    T* out = static_cast<T*>(run.out) + first;
    for_each_vector<C>(count,
                       [&](int64_t i, auto width) { store(out + i, x[i / kLanes<C>], width); });
  }
}

template <class T>
void run_power(const Run& run) {
  using U = Wrapping<T>;
  using V = Vec<Compute<U>>;
  const auto each = [&](auto power) {
    const auto* in = static_cast<const U*>(run.in[0]);
    generate(static_cast<U*>(run.out), run.count, run.streaming,
             [=](int64_t i, auto width) { return power(load(in + i, width)); });
  };
  // The commonest exponents have quicker ways.
  const double exponent =
      run.number.side == 1 ? static_cast<double>(read<Compute<T>>(run.number.value)) : 0;
  if (exponent == 2) return each([](V x) { return x * x; });
  if (exponent == 3) return each([](V x) { return x * x * x; });
  if constexpr (kIsFloat<T>) {
    // Unlike a square root, this power is +0 for -0, and infinite for -inf.
    const auto root = [](V x) { return x == -kInfinity<Compute<T>> ? -x : square_root(x + 0); };
    if (exponent == -1) return each([](V x) { return 1 / x; });
    if (exponent == -2) return each([](V x) { return 1 / x / x; });
    if (exponent == 0.5) return each(root);
    if (exponent == -0.5) return each([=](V x) { return 1 / root(x); });
    run_float_power<T>(run);
  } else {
    run_slow_binary<Op::Pow, T>(run);
  }
}

template <Op kOp, class T>
void run_division(const Run& run) {
  if constexpr (!kIsFloat<T> && sizeof(T) <= 4) {
    if (run.number.side == 1 && read<Compute<T>>(run.number.value) > 0) {
      return divide_by_number<kOp == Op::Remainder>(static_cast<T*>(run.out),
                                                    static_cast<const T*>(run.in[0]), run.count,
                                                    read<T>(run.number.value));
    }
  }
  run_slow_binary<kOp, T>(run);
}

template <Op kOp, class T>
RunKernel binary_kernel() {
  if constexpr (kOp == Op::Pow) {
    return run_power<T>;
  } else if constexpr (is_rare(kOp) || kOp == Op::CopySign) {
    return run_slow_binary<kOp, T>;
  } else if constexpr (kIsSlow<kOp>) {
    return run_division<kOp, T>;
  } else {
    return run_binary<kOp, If<kIgnoresSign<kOp>, Wrapping<T>, T>>;
  }
}

}  // namespace

RunKernel float_binary_kernel(Op op) {
  return with_op<Family::Binary, float>(
      op, [](auto which) { return binary_kernel<decltype(which)::kValue, float>(); });
}

void compute(const BinaryCall& call) {
  Number number;
  if (Scalar::is(call.a)) number = {0, call.a.data()};
  if (Scalar::is(call.b)) number = {1, call.b.data()};
  const Elementwise tensors = number.side < 0
                                  ? elementwise(call, call.a, call.b)
                                  : elementwise(call, number.side == 0 ? call.b : call.a);
  with_ordered(call.out.dtype(), [&](auto tag) {
    using T = typename decltype(tag)::type;
    with_op<Family::Binary, T>(call.op, [&](auto op) {
      constexpr Op kOp = decltype(op)::kValue;
      map(tensors, binary_kernel<kOp, T>(), kIsSlow<kOp> || is_rare(kOp) ? 4 : 1,
          tensors.input_count - 1, number);
    });
  });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
