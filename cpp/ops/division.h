// Division that rounds down, as Python's does, for one pair of numbers.
#pragma once

#include "ops/scalar.h"

#ifndef __CUDACC_RTC__
#include <math.h>  // NOLINT(modernize-deprecated-headers): CUDA has these names outside std
#endif

namespace anydevice {

template <class C>
struct Division {
  C quotient;
  // It has the sign of the divisor.
  C remainder;
};

// For integers, a divisor of zero gives zeros, and the lowest value over -1 wraps.
template <class C>
ANYDEVICE_INLINE Division<C> divide_down(C a, C b) {
  if constexpr (kIsFloat<C>) {
    const C rest = fmod(a, b);
    if (b == 0) return {a / b, rest};
    // a - rest is a multiple of b, so this rounding only undoes that of the arithmetic.
    const C whole = rint((a - rest) / b);
    if (rest != 0 && (rest < 0) != (b < 0)) return {whole - 1, rest + b};
    return {copysign(whole, a / b), copysign(rest, b)};
  } else {
    if (b == 0) return {0, 0};
    if constexpr (kIsSigned<C>) {
      if (b == -1) return {static_cast<C>(0 - static_cast<uint64_t>(a)), 0};
      if (a % b != 0 && (a < 0) != (b < 0)) return {C(a / b - 1), C(a % b + b)};
    }
    return {C(a / b), C(a % b)};
  }
}

}  // namespace anydevice
