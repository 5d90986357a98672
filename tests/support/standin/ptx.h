// What PTX's instructions mean, for the C++ that tests/python/helpers/ptx.py makes of a module.
// That is built with -fwrapv, so signed arithmetic wraps as it does on a GPU.
#pragma once

#include <xmmintrin.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "halves.h"
#include "tensor_cores.h"
#include "threads.h"

namespace standin::ptx {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s8 = int8_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;
using f32 = float;
using f64 = double;

template <class T>
inline constexpr u32 kBits = 8 * sizeof(T);

// Where a GPU would trap, or do what PTX leaves undefined.
inline void require(bool condition) {
  if (!condition) __builtin_trap();
}

template <class To, class From>
To bits_as(From value) {
  return __builtin_bit_cast(To, value);
}

// Integers.

template <class T>
T high_half(T a, T b) {
  using Wide = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;
  return static_cast<T>(Wide{a} * Wide{b} >> kBits<T>);
}

// A GPU does not trap on these, and the compiler may divide before it tests the divisor.
template <class T>
T quotient(T a, T b) {
  if (b == 0) return static_cast<T>(-1);
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? -a : a / b;
}

template <class T>
T remainder_of(T a, T b) {
  return a - quotient(a, b) * b;
}

// Unlike C++'s shifts, these take any distance.
template <class T>
T shl(T value, u32 distance) {
  return distance < kBits<T> ? value << distance : 0;
}

template <class T>
T shr(T value, u32 distance) {
  return distance < kBits<T> ? value >> distance : value >> (kBits<T> - 1) >> 1;
}

template <class T>
u32 leading_zeros(T value) {
  return value == 0 ? kBits<T> : __builtin_clzll(value) - (64 - kBits<T>);
}

template <class T>
T insert_bits(T field, T value, u32 first, u32 count) {
  const T mask = shl<T>(shl<T>(1, count) - 1, first);
  return (value & ~mask) | (shl(field, first) & mask);
}

template <class T>
T extract_bits(T value, u32 first, u32 count) {
  require(first + count <= kBits<T> && count > 0);
  return shr<T>(shl(value, kBits<T> - first - count), kBits<T> - count);
}

// Each four bits of `choices` pick a byte, and their highest asks for that byte's sign instead.
inline u32 permute_bytes(u32 low, u32 high, u32 choices) {
  u32 result = 0;
  for (int place = 0; place < 4; ++place, choices >>= 4) {
    const auto byte = static_cast<s8>((u64{high} << 32 | low) >> (choices % 8 * 8));
    result |= u32{static_cast<u8>((choices & 8) != 0 ? byte >> 7 : byte)} << (8 * place);
  }
  return result;
}

// A thread's carry flag. An instruction may take it in, and may set it.
class Carry {
 public:
  template <class T>
  T add(T a, T b, bool takes, bool sets) {
    return finish<T>(Wide{a} + b + (takes && flag_), sets);
  }

  template <class T>
  T subtract(T a, T b, bool takes, bool sets) {
    return finish<T>(Wide{a} - b - (takes && flag_), sets);
  }

 private:
  using Wide = unsigned __int128;

  template <class T>
  T finish(Wide exact, bool sets) {
    if (sets) flag_ = exact >> kBits<T> != 0;
    return static_cast<T>(exact);
  }

  bool flag_ = false;
};

// Floats.

// These two ignore a NaN, and take -0 as less than +0.
template <class T>
T float_min(T a, T b) {
  return a < b || b != b || (a == b && std::signbit(a)) ? a : b;
}

template <class T>
T float_max(T a, T b) {
  return a > b || b != b || (a == b && std::signbit(b)) ? a : b;
}

template <class T>
T directed_fma(unsigned direction, T a, T b, T c) {
  // `volatile` keeps the arithmetic between the two changes of mode.
  const volatile T first = a;
  _MM_SET_ROUNDING_MODE(direction);
  const volatile T result = std::fma(T{first}, b, c);
  _MM_SET_ROUNDING_MODE(_MM_ROUND_NEAREST);
  return result;
}

template <class T>
T flushed(T x) {
  return std::abs(x) < std::numeric_limits<T>::min() ? std::copysign(T{0}, x) : x;
}

// dp4a, where A and B are the bytes' types. A test holds it to what NVIDIA's compiler uses it for.
template <class A, class B>
s32 add_byte_products(u32 a, u32 b, u32 sum) {
  for (int shift = 0; shift < 32; shift += 8)
    sum += static_cast<A>(a >> shift) * static_cast<B>(b >> shift);
  return static_cast<s32>(sum);
}

inline f32 rough_reciprocal(f32 x) { return flushed(1 / flushed(x)); }

// This one reads and writes only the upper 32 bits.
inline f64 rough_reciprocal(f64 x) {
  const auto upper = [](f64 value) { return bits_as<f64>(bits_as<u64>(value) >> 32 << 32); };
  return upper(flushed(1 / flushed(upper(x))));
}

inline f32 within_zero_and_one(f32 x) { return x > 0 ? std::min(x, 1.0F) : 0; }

// Of a whole number. NaN gives 0 if both types are narrower than 64 bits, and else the highest bit.
template <class T, class Float>
T saturated(Float x) {
  using Limits = std::numeric_limits<T>;
  if (x != x) return sizeof(T) == 8 || sizeof(Float) == 8 ? shl<T>(1, kBits<T> - 1) : 0;
  if (x <= static_cast<Float>(Limits::min())) return Limits::min();
  return x >= static_cast<Float>(Limits::max()) ? Limits::max() : static_cast<T>(x);
}

// Memory.

template <class T, int kCount>
T* aligned(u64 address) {
  require(address % (kCount * sizeof(T)) == 0);
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// A shared address has 32 bits. Each shared variable is a static array, which ASan can guard, and
// its address is its distance from this one, plus kOrigin.
alignas(1024) static u8 dynamic_shared[kMostSharedBytes];
inline constexpr u64 kOrigin = 1 << 30;

static inline u64 to_shared(const void* pointer) {
  return reinterpret_cast<u64>(pointer) - reinterpret_cast<u64>(dynamic_shared) + kOrigin;
}

static inline u64 from_shared(u64 address) {
  const u64 distance = static_cast<u32>(address) - kOrigin;
  require(distance < dynamic_shared_bytes || distance >= kMostSharedBytes);
  return reinterpret_cast<u64>(dynamic_shared) + distance;
}

template <class T>
T atomic_add(T* place, T value) {
  return __atomic_fetch_add(place, value, __ATOMIC_RELAXED);
}

// No other thread runs between the two steps.
template <class T>
T atomic_min(T* place, T value) {
  const T old = __atomic_load_n(place, __ATOMIC_RELAXED);
  __atomic_store_n(place, std::min(old, value), __ATOMIC_RELAXED);
  return old;
}

// A thread's cp.async copies. Each spoils its target when it starts, and fills it only when the
// thread waits for it. So starting one too early and waiting too little both give wrong results.
class AsyncCopies {
 public:
  // The bytes past `given` become zero.
  void start(u64 to, u64 from, u32 given) {
    require(given <= kBytes);
    started_.push_back({aligned<u8, kBytes>(to), aligned<u8, kBytes>(from), given, groups_});
    std::memset(started_.back().to, 0xff, kBytes);
  }

  void commit() { ++groups_; }

  // Finishes all but the newest `left` groups.
  void wait(int left) {
    auto copy = started_.begin();
    for (; copy != started_.end() && copy->group < groups_ - left; ++copy) {
      std::memset(copy->to, 0, kBytes);
      std::memcpy(copy->to, copy->from, copy->given);
    }
    started_.erase(started_.begin(), copy);
  }

 private:
  static constexpr int kBytes = 16;
  struct Copy {
    u8* to;
    const u8* from;
    u32 given;
    int group;
  };

  std::vector<Copy> started_;
  int groups_ = 0;
};

}  // namespace standin::ptx
