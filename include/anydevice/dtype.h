// Element types. CUDA kernels can include this, so it includes nothing.
#pragma once

// Xlib, which EGL's and Vulkan's headers can include, defines Bool as a macro.
#ifndef __CUDACC_RTC__
#pragma push_macro("Bool")
#undef Bool
#endif

namespace anydevice {

enum class DType : unsigned char {
  Bool = 0,  // One byte. Any value but zero is true.
  UInt8 = 1,
  Int8 = 2,
  Int32 = 3,
  Int64 = 4,
  Float16 = 5,
  BFloat16 = 6,
  Float32 = 7,
  Float64 = 8,
  Int16 = 9,
  UInt16 = 10,
  UInt32 = 11,
  UInt64 = 12,
  Float8E4M3Fn = 13,
  Float8E5M2 = 14,
};

// DType::Bool, for a file in which that macro is defined.
inline constexpr DType kBool = DType::Bool;

}  // namespace anydevice

#ifndef __CUDACC_RTC__
#pragma pop_macro("Bool")
#endif
