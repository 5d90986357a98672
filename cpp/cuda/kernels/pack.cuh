// Moving elements between memory and registers. No NVIDIA header is included, here or anywhere.
#pragma once

#include "common/float8.h"
#include "cuda/kernels/params.h"

// Declares an entry point. Its argument can be indexed in place, without a copy on the stack.
// Asking for one resident block stops the assembler from spilling registers to fit in one more.
#define ANYDEVICE_KERNEL(name, threads, Params) \
  extern "C" __global__ void __launch_bounds__(threads, 1) name(const __grid_constant__ Params p)

// Each of these expands to DEFINE(suffix, type) for a group of dtypes.
#define ANYDEVICE_FLOATS(DEFINE) \
  DEFINE(f16, Float16) DEFINE(bf16, BFloat16) DEFINE(f32, float) DEFINE(f64, double)
#define ANYDEVICE_SIZES(DEFINE) \
  DEFINE(1, uint8_t) DEFINE(2, uint16_t) DEFINE(4, uint32_t) DEFINE(8, uint64_t)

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
#endif

namespace anydevice::cuda {

template <class T>
ANYDEVICE_INLINE Compute<T> widen(T value) {
  if constexpr (kSame<T, Float16>) {
    return half_bits_to_float(static_cast<uint16_t>(value));
  } else if constexpr (kSame<T, BFloat16>) {
    return __uint_as_float(static_cast<uint32_t>(value) << 16);
  } else if constexpr (kIsFloat8<T>) {
    return from_float8(value);
  } else {
    return convert<Compute<T>>(value);
  }
}

template <class T>
ANYDEVICE_INLINE T narrow(Compute<T> value) {
  if constexpr (kSame<T, Float16>) {
    return static_cast<T>(float_to_half_bits(value));
  } else if constexpr (kSame<T, BFloat16>) {
    // sm_75 has no instruction for this.
    const uint32_t bits = __float_as_uint(value);
    return static_cast<T>(value == value ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fc0);
  } else if constexpr (kIsFloat8<T>) {
    return to_float8<T>(value);
  } else {
    return value;
  }
}

template <class C>
ANYDEVICE_INLINE C infinity() {
  return static_cast<C>(__uint_as_float(0x7f800000));
}

template <class T, int N>
struct Pack {
  T of[N];
};

// The widest words that a pack divides into.
struct alignas(16) Word16 {
  uint32_t x, y, z, w;
};
struct alignas(8) Word8 {
  uint32_t x, y;
};
template <int kBytes>
using Word = If<kBytes % 16 == 0, Word16, If<kBytes % 8 == 0, Word8, uint32_t>>;

// `count` elements from `first`, `stride` apart. The rest of the pack is unspecified, but defined.
template <int N, class T>
ANYDEVICE_INLINE Pack<T, N> load_pack(const T* first, int64_t stride, int64_t count, bool packed) {
  using W = Word<N * sizeof(T)>;
  Pack<T, N> pack;
  if (packed && count >= N) {
    W words[sizeof pack / sizeof(W)];
#pragma unroll
    for (int i = 0; i < int{sizeof pack / sizeof(W)}; ++i)
      words[i] = reinterpret_cast<const W*>(first)[i];
    memcpy(&pack, words, sizeof pack);
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) pack.of[i] = i < count ? first[i * stride] : T{};
  }
  return pack;
}

template <int N, class T>
ANYDEVICE_INLINE void store_pack(T* first, int64_t stride, int64_t count, bool packed,
                                 const Pack<T, N>& pack) {
  using W = Word<N * sizeof(T)>;
  if (packed && count >= N) {
    W words[sizeof pack / sizeof(W)];
    memcpy(words, &pack, sizeof pack);
#pragma unroll
    for (int i = 0; i < int{sizeof pack / sizeof(W)}; ++i)
      reinterpret_cast<W*>(first)[i] = words[i];
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < count) first[i * stride] = pack.of[i];
    }
  }
}

// The pack of f(element).
template <class T, int N, class F>
ANYDEVICE_INLINE auto each(const Pack<T, N>& pack, F f) {
  Pack<decltype(f(pack.of[0])), N> result;
#pragma unroll
  for (int i = 0; i < N; ++i) result.of[i] = f(pack.of[i]);
  return result;
}

template <class C, int N, class F>
ANYDEVICE_INLINE Pack<C, N> pairwise(Pack<C, N> a, const Pack<C, N>& b, F f) {
#pragma unroll
  for (int i = 0; i < N; ++i) a.of[i] = f(a.of[i], b.of[i]);
  return a;
}

template <class T, int N>
ANYDEVICE_INLINE Pack<Compute<T>, N> widen(const Pack<T, N>& pack) {
  return each(pack, [](T value) { return widen(value); });
}

template <class T, int N>
ANYDEVICE_INLINE Pack<T, N> narrow(const Pack<Compute<T>, N>& pack) {
  return each(pack, [](Compute<T> value) { return narrow<T>(value); });
}

// Calls body(i) for this thread's share of [0, count).
template <class Body>
ANYDEVICE_INLINE void for_each_index(int64_t count, Body body) {
  const int64_t threads = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += threads) body(i);
}

}  // namespace anydevice::cuda
