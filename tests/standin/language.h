// As much of the CUDA language as lets a host compiler build our .cu files for the stand-in.
#pragma once

#include <math.h>
#include <string.h>

#include <tuple>

#include "threads.h"

// NOLINTBEGIN(bugprone-reserved-identifier): CUDA's names
#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)
// Blocks run one at a time.
#define __shared__ static

inline void __syncthreads() { standin::barrier(); }

inline uint32_t __shfl_xor_sync(uint32_t /*mask*/, uint32_t word, int distance) {
  return standin::shuffle(word, threadIdx.x ^ distance);
}

inline float __uint_as_float(uint32_t bits) { return __builtin_bit_cast(float, bits); }
inline uint32_t __float_as_uint(float value) { return __builtin_bit_cast(uint32_t, value); }
// NOLINTEND(bugprone-reserved-identifier)

// Where a GPU would trap.
namespace anydevice {
enum class Op : uint8_t;
[[noreturn]] inline void fail_no_kernel(Op /*op*/) { __builtin_trap(); }
}  // namespace anydevice

inline float half_bits_to_float(uint16_t bits) { return __builtin_bit_cast(_Float16, bits); }
inline uint16_t float_to_half_bits(float value) {
  return __builtin_bit_cast(uint16_t, static_cast<_Float16>(value));
}

inline void sincospif(float x, float* sine, float* cosine) {
  *sine = static_cast<float>(sin(M_PI * x));
  *cosine = static_cast<float>(cos(M_PI * x));
}

inline unsigned long long atomicAdd(unsigned long long* to, unsigned long long value) {
  return __atomic_fetch_add(to, value, __ATOMIC_RELAXED);
}

// No other fiber runs between the two steps.
inline void atomicMin(unsigned long long* to, unsigned long long value) {
  if (value < __atomic_load_n(to, __ATOMIC_RELAXED)) __atomic_store_n(to, value, __ATOMIC_RELAXED);
}

namespace standin {

template <class T>
const T& next_argument(const char* packed, size_t& offset) {
  offset += -offset % alignof(T) + sizeof(T);
  return *reinterpret_cast<const T*>(packed + offset - sizeof(T));
}

template <auto kFunction, class... Parameters>
constexpr Kernel describe(void (* /*signature*/)(Parameters...)) {
  size_t bytes = 0;
  ((bytes += -bytes % alignof(Parameters) + sizeof(Parameters)), ...);
  const auto run = [](const char* packed) {
    size_t offset = 0;
    std::apply(kFunction,
               std::tuple<const Parameters&...>{next_argument<Parameters>(packed, offset)...});
  };
  return {run, bytes};
}

}  // namespace standin

#define STANDIN_KERNEL(name) \
  extern "C" const standin::Kernel standin_##name = standin::describe<name>(name);
