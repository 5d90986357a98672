// What each comparison computes, so that one GPU kernel can run them all.
#pragma once

#include "ops/op.h"

namespace anydevice {

// The ways in which a can stand to b, as bits. They are unordered if either is NaN.
inline constexpr uint8_t kLess = 1;
inline constexpr uint8_t kEqual = 2;
inline constexpr uint8_t kGreater = 4;
inline constexpr uint8_t kUnordered = 8;

struct Comparison {
  // The orderings for which the result is true.
  uint8_t accepted;
  // Whether a's sign is dropped first.
  bool absolute = false;
};

#ifndef __CUDACC_RTC__
constexpr Comparison comparison_of(OpTag<Op::Equal>) { return {kEqual}; }
constexpr Comparison comparison_of(OpTag<Op::NotEqual>) { return {kLess | kGreater | kUnordered}; }
constexpr Comparison comparison_of(OpTag<Op::Less>) { return {kLess}; }
constexpr Comparison comparison_of(OpTag<Op::LessEqual>) { return {kLess | kEqual}; }
constexpr Comparison comparison_of(OpTag<Op::Greater>) { return {kGreater}; }
constexpr Comparison comparison_of(OpTag<Op::GreaterEqual>) { return {kGreater | kEqual}; }
// For these three, b is infinity.
constexpr Comparison comparison_of(OpTag<Op::IsInf>) { return {kEqual, true}; }
constexpr Comparison comparison_of(OpTag<Op::IsNan>) { return {kUnordered}; }
constexpr Comparison comparison_of(OpTag<Op::IsFinite>) { return {kLess, true}; }

ANYDEVICE_INLINE Comparison comparison_of(Op op) {
  const auto find = [](auto tag) { return comparison_of(tag); };
  return family_of(op) == Family::Classify ? with_op<Family::Classify, float>(op, find)
                                           : with_op<Family::Compare, float>(op, find);
}
#endif

}  // namespace anydevice
