// Moving elements between memory and registers. No NVIDIA header is included, here or anywhere.
#pragma once

#include "backend/cuda/kernels/instructions.cuh"
#include "backend/cuda/kernels/params.h"
#include "ops/float8.h"

// Declares an entry point, of which `resident` blocks must fit in a processor's registers. Its
// argument can be indexed in place, without a copy on the stack.
#define ANYDEVICE_RESIDENT_KERNEL(name, threads, resident, Params) \
  extern "C" __global__ void __launch_bounds__(threads, resident)  \
      name(const __grid_constant__ Params p)
// Asking for one resident block stops the assembler from spilling registers to fit in one more.
#define ANYDEVICE_KERNEL(name, threads, Params) ANYDEVICE_RESIDENT_KERNEL(name, threads, 1, Params)

// Each of these expands to DEFINE(suffix, type) for a group of dtypes.
#define ANYDEVICE_FLOATS(DEFINE) \
  DEFINE(f16, Float16) DEFINE(bf16, BFloat16) DEFINE(f32, float) DEFINE(f64, double)
#define ANYDEVICE_SIZES(DEFINE) \
  DEFINE(1, uint8_t) DEFINE(2, uint16_t) DEFINE(4, uint32_t) DEFINE(8, uint64_t)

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

// `count` elements from `first`, `stride` apart. The rest of the pack is zero.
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

// A pack of floats as it was loaded. A thread waits for a load only when it first uses the result,
// and taking halves out of their words is a use. So several of these can be on their way at once.
template <class T, int N>
struct Fetched {
  using Unit = If<kIsHalf<T>, uint32_t, T>;
  static constexpr int kUnits = kIsHalf<T> ? N / 2 : N;
  Pack<Unit, kUnits> units;
};

// As load_pack(), for widen().
template <int N, class T>
ANYDEVICE_INLINE Fetched<T, N> fetch_pack(const T* first, int64_t stride, int64_t count,
                                          bool packed) {
  if constexpr (kIsHalf<T>) {
    if (packed && count >= N)
      return {load_pack<N / 2>(reinterpret_cast<const uint32_t*>(first), 1, N / 2, true)};
    const Pack<T, N> halves = load_pack<N>(first, stride, count, false);
    Fetched<T, N> fetched;
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      fetched.units.of[i] = __byte_perm(static_cast<uint32_t>(halves.of[2 * i]),
                                        static_cast<uint32_t>(halves.of[2 * i + 1]), 0x5410);
    }
    return fetched;
  } else {
    return {load_pack<N>(first, stride, count, packed)};
  }
}

template <class T, int N>
ANYDEVICE_INLINE Pack<Compute<T>, N> widen(const Fetched<T, N>& fetched) {
  if constexpr (kIsHalf<T>) {
    Pack<float, N> values;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const uint32_t word = fetched.units.of[i / 2];
      values.of[i] = kSame<T, BFloat16>
                         ? __uint_as_float(i % 2 == 0 ? word << 16 : word & 0xffff0000)
                         : half_bits_to_float(word >> (i % 2 * 16));
    }
    return values;
  } else {
    return fetched.units;
  }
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
