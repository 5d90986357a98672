// From a dtype at run time to a C++ type, in host code and in CUDA kernels.
#pragma once

#include "anydevice/dtype.h"
#include "anydevice/halves.h"

namespace anydevice {
namespace detail {

[[noreturn]] void fail_dispatch(DType dtype);

template <class T>
struct DTypeOf;

#define ANYDEVICE_DTYPE_OF(Type, dtype)    \
  template <>                              \
  struct DTypeOf<Type> {                   \
    static constexpr DType kValue = dtype; \
  }
ANYDEVICE_DTYPE_OF(Float16, DType::Float16);
ANYDEVICE_DTYPE_OF(BFloat16, DType::BFloat16);
ANYDEVICE_DTYPE_OF(float, DType::Float32);
ANYDEVICE_DTYPE_OF(double, DType::Float64);
ANYDEVICE_DTYPE_OF(signed char, DType::Int8);
ANYDEVICE_DTYPE_OF(unsigned char, DType::UInt8);
ANYDEVICE_DTYPE_OF(short, DType::Int16);
ANYDEVICE_DTYPE_OF(unsigned short, DType::UInt16);
ANYDEVICE_DTYPE_OF(int, DType::Int32);
ANYDEVICE_DTYPE_OF(unsigned, DType::UInt32);
ANYDEVICE_DTYPE_OF(long, sizeof(long) == 8 ? DType::Int64 : DType::Int32);
ANYDEVICE_DTYPE_OF(unsigned long, sizeof(long) == 8 ? DType::UInt64 : DType::UInt32);
ANYDEVICE_DTYPE_OF(long long, DType::Int64);
ANYDEVICE_DTYPE_OF(unsigned long long, DType::UInt64);
#undef ANYDEVICE_DTYPE_OF

}  // namespace detail

// Calls body(T{}) for the T among `Types` that holds `dtype`:
//
//   dispatch<float, BFloat16>(x.dtype(), [&](auto zero) { run(x.data<decltype(zero)>()); });
//
// If there is none, host code fails with an error that names the dtype, and a kernel traps.
template <class... Types, class Body>
ANYDEVICE_HOST_DEVICE inline void dispatch(DType dtype, const Body& body) {
  if (((dtype == detail::DTypeOf<Types>::kValue && (body(Types{}), true)) || ...)) return;
#ifdef __CUDA_ARCH__
  __trap();
#else
  detail::fail_dispatch(dtype);
#endif
}

}  // namespace anydevice
