// Element types. CUDA kernels can include this, so it includes nothing.
#pragma once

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
};

}  // namespace anydevice
