// The ops of ops.def, and the way from an op's value to its code. CUDA kernels include this too.
#pragma once

#include "ops/scalar.h"

namespace anydevice {

enum class Op : uint8_t {
#define ANYDEVICE_OP(op, ...) op,
#include "ops/ops.def"
#undef ANYDEVICE_OP
};

enum class Family : uint8_t {
#define ANYDEVICE_FAMILY(family, fields) family,
#include "ops/families.def"
#undef ANYDEVICE_FAMILY
};

// What follows a matrix product.
enum class Activation : uint8_t { Identity, Relu, Gelu, Silu };

// For with_op(), in code that does not depend on the dtype.
struct EveryType {};

// Whether each group of dtypes in ops.def has the element type T.
template <class T>
inline constexpr bool kInAny = true;
template <class T>
inline constexpr bool kInFloats = kIsFloat<T>;
template <class T>
inline constexpr bool kInFloat32 = kSame<T, float>;
template <class T>
inline constexpr bool kInWideFloats = kSame<T, float> || kSame<T, double>;
template <class T>
inline constexpr bool kInNarrowFloats = kIsFloat<T> && !kSame<T, double>;
template <class T>
inline constexpr bool kInBools = kSame<T, Bool>;
template <class T>
inline constexpr bool kInOrdered = !kIsFloat8<T>;
template <class T>
inline constexpr bool kInArithmetic = kInOrdered<T> && !kSame<T, Bool>;
template <class T>
inline constexpr bool kInIntegers = kInArithmetic<T> && !kIsFloat<T>;

// The functions that are long and seldom used. Kernels keep them out of the way of the others.
ANYDEVICE_INLINE constexpr bool is_rare(Op op) {
  return (op >= Op::Atan2 && op <= Op::NextAfter) || (op >= Op::Expm1 && op <= Op::Atanh);
}

// An op as a type. A kernel has one overload for each of its ops, with this as the first parameter.
template <Op kOp>
struct OpTag {
  static constexpr Op kValue = kOp;
};

// For an op that was given to another family's kernel, or with a dtype that it does not take.
#ifdef __CUDACC_RTC__
[[noreturn]] ANYDEVICE_INLINE void fail_no_kernel(Op /*op*/) {
  __trap();
  __builtin_unreachable();
}
#else
[[noreturn]] void fail_no_kernel(Op op);

// Indexed by Op.
inline constexpr Family kFamilies[] = {
#define ANYDEVICE_OP(op, name, family, ...) Family::family,
#include "ops/ops.def"
#undef ANYDEVICE_OP
};

ANYDEVICE_INLINE constexpr Family family_of(Op op) { return kFamilies[static_cast<int>(op)]; }
#endif

// Returns body(OpTag<op>{}). The body is compiled for every op of the family that takes elements of
// type T, so a kernel that lacks one of those ops fails to build.
template <Family kFamily, class T, class Body>
ANYDEVICE_INLINE auto with_op(Op op, const Body& body) {
  switch (op) {
#define ANYDEVICE_OP(value, name, family, dtypes, function)                               \
  case Op::value:                                                                         \
    if constexpr (Family::family == kFamily && (kIn##dtypes<T> || kSame<T, EveryType>)) { \
      return body(OpTag<Op::value>{});                                                    \
    }                                                                                     \
    break;
#include "ops/ops.def"  // NOLINT(bugprone-branch-clone): other families' cases are all alike
#undef ANYDEVICE_OP
  }
  fail_no_kernel(op);
}

}  // namespace anydevice
