// Sums whose rounding error does not grow with the number of terms.
//
// A float that has many terms added to it one by one loses their last digits, and at last all of
// them. So a long sum is kept in two parts: terms are added to `low`, and now and then carry()
// moves it into `high`.
#pragma once

#include "ops/scalar.h"

namespace anydevice {

// Adds `low` to `high`, and leaves in `low` what that addition rounded off (Knuth's two-sum). V is
// a float type, or a vector of one.
template <class V>
ANYDEVICE_INLINE void carry(V& high, V& low) {
  const V sum = high + low;
  const V from_low = sum - high;
  const V lost = (high - (sum - from_low)) + (low - from_low);
  high = sum;
  // `lost` is NaN where the sum is infinite, and must not turn that sum into NaN.
  low = lost == lost ? lost : V{};
}

// A sum that carries after every term.
template <class C>
struct LongSum {
  C high;
  C low;

  LongSum() = default;
  ANYDEVICE_INLINE explicit LongSum(C start) : high(start), low(0) {}

  ANYDEVICE_INLINE void operator+=(C term) {
    low += term;
    carry(high, low);
  }
  ANYDEVICE_INLINE operator C() const { return high; }
};

}  // namespace anydevice
