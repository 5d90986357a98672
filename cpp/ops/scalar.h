// Element types and conversions that CPU and CUDA kernels share.
#pragma once

#ifdef __CUDACC_RTC__
// NVRTC has no standard headers.
using int8_t = signed char;
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned int;
using int64_t = long long;
using uint64_t = unsigned long long;
#define ANYDEVICE_INLINE __device__ __forceinline__
#define ANYDEVICE_KEEP_ROLLED _Pragma("unroll 1")
#else
#include <cstdint>
#include <cstring>
// Forced, so that the linker never has an AVX copy of a function to hand to baseline code.
#define ANYDEVICE_INLINE inline __attribute__((always_inline))
#define ANYDEVICE_KEEP_ROLLED
#endif

namespace anydevice {

// The element types that C++ lacks. Memory that others write may hold any byte as a bool.
enum class Bool : uint8_t {};
enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};
enum class Float8E4M3Fn : uint8_t {};
enum class Float8E5M2 : uint8_t {};

template <class A, class B>
inline constexpr bool kSame = false;
template <class A>
inline constexpr bool kSame<A, A> = true;

template <class T>
inline constexpr bool kIsHalf = kSame<T, Float16> || kSame<T, BFloat16>;
// The 8-bit floats are only held and cast, so this leaves them out.
template <class T>
inline constexpr bool kIsFloat = kIsHalf<T> || kSame<T, float> || kSame<T, double>;
template <class T>
inline constexpr bool kIsFloat8 = kSame<T, Float8E4M3Fn> || kSame<T, Float8E5M2>;
// int64_t is only one of the last two, and Clang's vector comparisons may give the other.
template <class T>
inline constexpr bool kIsSigned = kSame<T, int8_t> || kSame<T, int16_t> || kSame<T, int32_t> ||
                                  kSame<T, long> || kSame<T, long long>;

template <bool Condition, class A, class B>
struct Choose {
  using type = A;
};
template <class A, class B>
struct Choose<false, A, B> {
  using type = B;
};
template <bool Condition, class A, class B>
using If = typename Choose<Condition, A, B>::type;

// The type that arithmetic on T is done in. A bool is 0 or 1 there.
template <class T>
using Compute = If<kIsHalf<T> || kIsFloat8<T>, float, If<kSame<T, Bool>, uint8_t, T>>;

// The unsigned integer of T's size.
template <class T>
using BitsOf = If<sizeof(T) == 1, uint8_t,
                  If<sizeof(T) == 2, uint16_t, If<sizeof(T) == 4, uint32_t, uint64_t>>>;

// Integer arithmetic wraps, which C++ promises only of unsigned types.
template <class T>
using Wrapping = If<kIsSigned<T>, BitsOf<T>, T>;

template <class T>
inline constexpr T kHighest = T(~uint64_t{0} >> (64 - 8 * sizeof(T) + (kIsSigned<T> ? 1 : 0)));
template <class T>
inline constexpr T kLowest = T(~kHighest<T>);

template <class T>
ANYDEVICE_INLINE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
ANYDEVICE_INLINE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

ANYDEVICE_INLINE constexpr int64_t magnitude(int64_t value) { return value < 0 ? -value : value; }

ANYDEVICE_INLINE constexpr int64_t ceil_div(int64_t value, int64_t step) {
  return value / step + (value % step != 0 ? 1 : 0);
}

ANYDEVICE_INLINE constexpr int64_t round_up(int64_t value, int64_t step) {
  return ceil_div(value, step) * step;
}

// The tanh form of GELU is x times the logistic function of (kGeluLinear x + kGeluCubic x^3).
inline constexpr double kGeluLinear = 1.59576912160573071176;  // 2 sqrt(2 / pi)
inline constexpr double kGeluCubic = kGeluLinear * 0.044715;

// A cast between any two types but the floats of 8 and 16 bits. Floats saturate to integers, with
// NaN as 0.
template <class To, class From>
ANYDEVICE_INLINE To convert(From value) {
  if constexpr (kSame<To, Bool> || kSame<From, Bool>) {
    return static_cast<To>(value != From{} ? 1 : 0);
  } else if constexpr (kIsFloat<From> && !kIsFloat<To>) {
    if (value != value) return 0;
    if (value <= static_cast<From>(kLowest<To>)) return kLowest<To>;
    if (value >= static_cast<From>(kHighest<To>)) return kHighest<To>;
    return static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

// Rounding to a float and then to a half can go wrong: a value just past the midpoint of two halves
// lands on it, and the tie then goes the other way. These functions drop the low bits but set the
// lowest kept bit if any of them was set ("rounding to odd"). A float holds the result exactly, and
// it rounds to the same half, or 8-bit float, as the original.

ANYDEVICE_INLINE constexpr uint64_t round_to_odd(uint64_t bits, int dropped) {
  const uint64_t low = (uint64_t{1} << dropped) - 1;
  return (bits | ((bits & low) + low)) & ~low;
}

template <class From>
ANYDEVICE_INLINE float on_the_way_to_half(From value) {
  if constexpr (kSame<From, double>) {
    // 13 significant bits are left, which is two more than a float16 has.
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    bits = round_to_odd(bits, 40);
    memcpy(&value, &bits, sizeof bits);
    return static_cast<float>(value);
  } else if constexpr (sizeof(From) == 8) {
    constexpr From kExact = From{1} << 53;
    if (value > kExact || (kIsSigned<From> && value < -kExact)) {
      value = static_cast<From>(round_to_odd(value, 11));
    }
    return on_the_way_to_half(static_cast<double>(value));
  } else if constexpr (kSame<Wrapping<From>, uint32_t>) {
    return on_the_way_to_half(static_cast<double>(value));
  } else {
    return convert<float>(value);
  }
}

}  // namespace anydevice
