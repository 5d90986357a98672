// The 16-bit floats and their conversions, for host code and CUDA kernels alike.
#pragma once

#ifndef __CUDACC_RTC__
#include <cstring>
#endif

// Marks a function that both host code and CUDA kernels call.
#ifdef __CUDACC__
#define ANYDEVICE_HOST_DEVICE __host__ __device__
#else
#define ANYDEVICE_HOST_DEVICE
#endif

namespace anydevice {

// These hold the bits, and have no arithmetic.
enum class Float16 : unsigned short;
enum class BFloat16 : unsigned short;

namespace detail {

template <class To, class From>
ANYDEVICE_HOST_DEVICE inline To same_bits(From value) {
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

// Drops the low bits, rounding to the nearest with ties to even.
ANYDEVICE_HOST_DEVICE inline unsigned round_off(unsigned bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

}  // namespace detail

// Exact for the halves. Any other number is cast.
template <class T>
ANYDEVICE_HOST_DEVICE inline float to_float(T value) {
  return static_cast<float>(value);
}

template <>
ANYDEVICE_HOST_DEVICE inline float to_float(BFloat16 value) {
  return detail::same_bits<float>(static_cast<unsigned>(value) << 16);
}

template <>
ANYDEVICE_HOST_DEVICE inline float to_float(Float16 value) {
#ifdef __CUDA_ARCH__
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(static_cast<unsigned short>(value)));
  return wide;
#else
  const auto bits = static_cast<unsigned>(value);
  const unsigned magnitude = bits & 0x7fff;
  const unsigned normal = (magnitude << 13) + ((magnitude < 0x7c00 ? 112U : 224U) << 23);
  const auto subnormal = detail::same_bits<unsigned>(static_cast<float>(magnitude) * 0x1p-24F);
  return detail::same_bits<float>((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
#endif
}

// Rounds to the nearest half, with ties to even, and keeps NaN. It also gives a float or a double.
template <class T>
ANYDEVICE_HOST_DEVICE inline T from_float(float value) {
  static_assert(T(0.5F) != T(0), "a cast to an integer is undefined for NaN and large values");
  return static_cast<T>(value);
}

template <>
ANYDEVICE_HOST_DEVICE inline BFloat16 from_float(float value) {
  const auto bits = detail::same_bits<unsigned>(value);
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  return static_cast<BFloat16>(is_nan ? bits >> 16 | 0x40 : detail::round_off(bits, 16));
}

template <>
ANYDEVICE_HOST_DEVICE inline Float16 from_float(float value) {
#ifdef __CUDA_ARCH__
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return static_cast<Float16>(bits);
#else
  const auto bits = detail::same_bits<unsigned>(value);
  const unsigned magnitude = bits & 0x7fffffff;
  // Beside 0.5, a float's last bit is worth what a subnormal float16's is, so the sum rounds for
  // us.
  const float sum = detail::same_bits<float>(magnitude) + 0.5F;
  const unsigned subnormal = detail::same_bits<unsigned>(sum) - 0x3f000000;
  const unsigned normal = detail::round_off(magnitude - (112U << 23), 13);
  const unsigned narrow = magnitude > 0x7f800000   ? 0x7e00
                          : magnitude < 113U << 23 ? subnormal
                          : normal < 0x7c00        ? normal
                                                   : 0x7c00;
  return static_cast<Float16>(narrow | (bits >> 16 & 0x8000));
#endif
}

}  // namespace anydevice
