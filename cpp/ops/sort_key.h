// Unsigned numbers in the order in which a dtype's values are sorted.
#pragma once

#include "ops/scalar.h"

#ifndef __CUDACC_RTC__
#include "ops/dtypes.h"
#endif

namespace anydevice {

// It describes a dtype by its bits, so that one kernel sorts all those of a size.
struct SortOrder {
  // The sign bit, or 0 if there is none.
  uint64_t sign;
  // The bits of infinity, or 0 if the dtype is no float.
  uint64_t infinity;
  // The highest key: 1 for bools, and otherwise all ones.
  uint64_t highest;
  // All ones if the largest value has the lowest key.
  uint64_t reverse;

  // Both zeros have one key. So does every NaN, which counts as larger than infinity.
  template <class Bits>
  ANYDEVICE_INLINE Bits key(Bits bits) const {
    const Bits top = static_cast<Bits>(sign);
    const Bits size = bits & ~top;
    const Bits number = (bits & top) != 0 ? top - size : top + size;
    const Bits of_float = size > static_cast<Bits>(infinity) ? Bits{kHighest<Bits>} : number;
    const Bits of_integer = lesser<Bits>(bits ^ top, static_cast<Bits>(highest));
    return (infinity != 0 ? of_float : of_integer) ^ static_cast<Bits>(reverse);
  }

  // The bits that have this key. Of those that share one, it gives 0, or any at all for NaN.
  template <class Bits>
  ANYDEVICE_INLINE Bits value(Bits key) const {
    const Bits top = static_cast<Bits>(sign);
    const Bits number = key ^ static_cast<Bits>(reverse);
    return infinity != 0 && number < top ? Bits(top - number) | top : number ^ top;
  }
};

#ifndef __CUDACC_RTC__
ANYDEVICE_INLINE SortOrder sort_order(DType dtype, bool reverse) {
  const DTypeRow& row = row_of(dtype);
  const uint64_t top = uint64_t{1} << (8 * row.itemsize - 1);
  return {is_float(dtype) || row.kind == DTypeKind::Signed ? top : 0,
          is_float(dtype) ? top - (uint64_t{1} << row.fraction_bits) : 0,
          row.kind == DTypeKind::Bool ? 1 : ~uint64_t{0}, reverse ? ~uint64_t{0} : 0};
}
#endif

}  // namespace anydevice
