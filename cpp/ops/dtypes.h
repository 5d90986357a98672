// What host code needs to know of each dtype at run time.
#pragma once

#include <cstdint>

#include "anydevice/dtype.h"
#include "ops/scalar.h"

namespace anydevice {

enum class DTypeKind : uint8_t { Bool, Unsigned, Signed, Float, Float8 };

struct DTypeRow {
  const char* name;
  // As the names of GPU kernels have it.
  const char* suffix;
  DTypeKind kind;
  int itemsize;
  // A float's bits after the point.
  int fraction_bits;
};

// Indexed by DType.
inline constexpr DTypeRow kDTypes[] = {
    {"bool", "bool", DTypeKind::Bool, 1, 0},
    {"uint8", "u8", DTypeKind::Unsigned, 1, 0},
    {"int8", "i8", DTypeKind::Signed, 1, 0},
    {"int32", "i32", DTypeKind::Signed, 4, 0},
    {"int64", "i64", DTypeKind::Signed, 8, 0},
    {"float16", "f16", DTypeKind::Float, 2, 10},
    {"bfloat16", "bf16", DTypeKind::Float, 2, 7},
    {"float32", "f32", DTypeKind::Float, 4, 23},
    {"float64", "f64", DTypeKind::Float, 8, 52},
    {"int16", "i16", DTypeKind::Signed, 2, 0},
    {"uint16", "u16", DTypeKind::Unsigned, 2, 0},
    {"uint32", "u32", DTypeKind::Unsigned, 4, 0},
    {"uint64", "u64", DTypeKind::Unsigned, 8, 0},
    {"float8_e4m3fn", "e4m3", DTypeKind::Float8, 1, 3},
    {"float8_e5m2", "e5m2", DTypeKind::Float8, 1, 2},
};

ANYDEVICE_INLINE constexpr const DTypeRow& row_of(DType dtype) {
  return kDTypes[static_cast<int>(dtype)];
}

ANYDEVICE_INLINE constexpr int itemsize_of(DType dtype) { return row_of(dtype).itemsize; }

// As kIsFloat, this leaves out the 8-bit floats.
ANYDEVICE_INLINE constexpr bool is_float(DType dtype) {
  return row_of(dtype).kind == DTypeKind::Float;
}

// The dtype that arithmetic on a float dtype is done in.
ANYDEVICE_INLINE constexpr DType computed_in(DType dtype) {
  return dtype == DType::Float64 ? dtype : DType::Float32;
}

// The dtype that holds a sum's bits until it is complete.
ANYDEVICE_INLINE constexpr DType summed_in(DType dtype) {
  return is_float(dtype) ? computed_in(dtype) : DType::Int64;
}

}  // namespace anydevice
