// The instructions that CUDA C++ reaches only through NVIDIA's headers, or not at all.
// tests/support/standin/language.h declares them for clang-tidy.
#pragma once

#include "ops/scalar.h"

#ifdef __CUDACC_RTC__

ANYDEVICE_INLINE float half_bits_to_float(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

ANYDEVICE_INLINE uint16_t float_to_half_bits(float value) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// 2^x within two units in the last place, and zero where that would be subnormal.
ANYDEVICE_INLINE float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// 1 / x within a unit in the last place, for a normal x whose result is normal too.
ANYDEVICE_INLINE float quick_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// `sum` plus the products of four unsigned bytes with four signed ones.
ANYDEVICE_INLINE int add_byte_products(int sum, uint32_t levels, uint32_t codes) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(levels), "r"(codes));
  return sum;
}

// The shared memory that the launch asks for, aligned to 16 bytes.
template <class T>
ANYDEVICE_INLINE T* dynamic_shared() {
  alignas(16) extern __shared__ char dynamic_bytes[];
  return reinterpret_cast<T*>(dynamic_bytes);
}

// The rest need sm_80.

// Both floats rounded to the half type T, with `low` in the low bits.
template <class T>
ANYDEVICE_INLINE uint32_t narrow_pair(float low, float high) {
  uint32_t pair;
  if constexpr (anydevice::kSame<T, anydevice::Float16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

ANYDEVICE_INLINE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Starts to fill 16 bytes of shared memory with `given` bytes of global memory, and then zeros.
ANYDEVICE_INLINE void start_copy(void* to, const void* from, int given) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from)), "r"(given)
               : "memory");
}

// Makes a group of the copies that this thread has started since the last call.
ANYDEVICE_INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all but the newest kLeft of this thread's groups.
template <int kLeft>
ANYDEVICE_INLINE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kLeft) : "memory");
}

// Loads four matrices of 8 by 8 halves. Lane L names row L % 8 of matrix L / 8, and gets the
// columns 2 (L % 4) and the next of row L / 4 of each, or of each one's transpose.
template <bool kTransposed>
ANYDEVICE_INLINE void load_matrices(uint32_t (&to)[4], const void* row) {
#define ANYDEVICE_LOAD(form)                                                              \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                       \
               : "r"(shared_address(row))                                                 \
               : "memory")
  if constexpr (kTransposed) {
    ANYDEVICE_LOAD(".trans");
  } else {
    ANYDEVICE_LOAD("");
  }
#undef ANYDEVICE_LOAD
}

// Adds the product of 16 by 16 and 16 by 8 halves to `sums`, on a tensor core.
template <class T>
ANYDEVICE_INLINE void multiply_matrices(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0,
                                        uint32_t b1) {
#define ANYDEVICE_MULTIPLY(half)                                                 \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." half "." half            \
               ".f32 "                                                           \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])      \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (anydevice::kSame<T, anydevice::Float16>) {
    ANYDEVICE_MULTIPLY("f16");
  } else {
    ANYDEVICE_MULTIPLY("bf16");
  }
#undef ANYDEVICE_MULTIPLY
}

// The product of 16 by 32 and 32 by 8 signed bytes, with `start` added to each sum. Two bytes lie
// where a half would.
ANYDEVICE_INLINE void multiply_bytes(int (&sums)[4], int start, const uint32_t (&a)[4], uint32_t b0,
                                     uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %10, %10, %10};"
      : "=r"(sums[0]), "=r"(sums[1]), "=r"(sums[2]), "=r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1), "r"(start));
}

#endif
