// The way from a dtype's value to code that is compiled for its element type.
#pragma once

#include "anydevice/error.h"
#include "ops/dtypes.h"
#include "ops/scalar.h"

namespace anydevice {

template <class T>
struct Tag {
  using type = T;
};

// Each of these calls body(Tag<T>{}), where T is the element type of `dtype`.

template <class Body>
ANYDEVICE_INLINE auto with_float(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::Float16:
      return body(Tag<Float16>{});
    case DType::BFloat16:
      return body(Tag<BFloat16>{});
    case DType::Float32:
      return body(Tag<float>{});
    case DType::Float64:
      return body(Tag<double>{});
    default:
      fail(ErrorKind::Kernel, "no kernel for dtype number %d", static_cast<int>(dtype));
  }
}

template <class Body>
ANYDEVICE_INLINE auto with_arithmetic(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::Int8:
      return body(Tag<int8_t>{});
    case DType::Int16:
      return body(Tag<int16_t>{});
    case DType::Int32:
      return body(Tag<int32_t>{});
    case DType::Int64:
      return body(Tag<int64_t>{});
    case DType::UInt8:
      return body(Tag<uint8_t>{});
    case DType::UInt16:
      return body(Tag<uint16_t>{});
    case DType::UInt32:
      return body(Tag<uint32_t>{});
    case DType::UInt64:
      return body(Tag<uint64_t>{});
    default:
      return with_float(dtype, body);
  }
}

template <class Body>
ANYDEVICE_INLINE auto with_ordered(DType dtype, const Body& body) {
  return dtype == DType::Bool ? body(Tag<Bool>{}) : with_arithmetic(dtype, body);
}

template <class Body>
ANYDEVICE_INLINE auto with_any(DType dtype, const Body& body) {
  if (dtype == DType::Float8E4M3Fn) return body(Tag<Float8E4M3Fn>{});
  return dtype == DType::Float8E5M2 ? body(Tag<Float8E5M2>{}) : with_ordered(dtype, body);
}

// For kernels that only move elements: T is the unsigned integer of `itemsize` bytes.
template <class Body>
ANYDEVICE_INLINE auto with_bits(int itemsize, const Body& body) {
  switch (itemsize) {
    case 1:
      return body(Tag<uint8_t>{});
    case 2:
      return body(Tag<uint16_t>{});
    case 4:
      return body(Tag<uint32_t>{});
    default:
      return body(Tag<uint64_t>{});
  }
}

}  // namespace anydevice
