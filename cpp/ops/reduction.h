// What each reduction computes, in the terms that every back end's kernels use.
#pragma once

#include "ops/op.h"

namespace anydevice {

// How two partial results become one.
enum class Combine : uint8_t { Add, Larger, Smaller, Multiply };

// What is written for each output.
enum class Outcome : uint8_t {
  Value,
  // The value over the number of elements.
  Mean,
  // The position of the first element that has the value.
  Position,
};

struct Reduction {
  Combine combine;
  Outcome outcome;
};

#ifndef __CUDACC_RTC__
constexpr Reduction reduction_of(OpTag<Op::Sum>) { return {Combine::Add, Outcome::Value}; }
constexpr Reduction reduction_of(OpTag<Op::Prod>) { return {Combine::Multiply, Outcome::Value}; }
constexpr Reduction reduction_of(OpTag<Op::Mean>) { return {Combine::Add, Outcome::Mean}; }
constexpr Reduction reduction_of(OpTag<Op::Max>) { return {Combine::Larger, Outcome::Value}; }
constexpr Reduction reduction_of(OpTag<Op::Min>) { return {Combine::Smaller, Outcome::Value}; }
constexpr Reduction reduction_of(OpTag<Op::Argmax>) { return {Combine::Larger, Outcome::Position}; }
constexpr Reduction reduction_of(OpTag<Op::Argmin>) {
  return {Combine::Smaller, Outcome::Position};
}
// `any` and `all` are of bools, and Rust has dealt with empty axes.
constexpr Reduction reduction_of(OpTag<Op::Any>) { return {Combine::Larger, Outcome::Value}; }
constexpr Reduction reduction_of(OpTag<Op::All>) { return {Combine::Smaller, Outcome::Value}; }

constexpr Combine combine_of_scan(OpTag<Op::CumulativeSum>) { return Combine::Add; }
constexpr Combine combine_of_scan(OpTag<Op::CumulativeProd>) { return Combine::Multiply; }

ANYDEVICE_INLINE Combine combine_of_scan(Op op) {
  return with_op<Family::Scan, EveryType>(op, [](auto tag) { return combine_of_scan(tag); });
}

ANYDEVICE_INLINE Reduction reduction_of(Op op) {
  return with_op<Family::Reduce, EveryType>(op, [](auto tag) { return reduction_of(tag); });
}
#endif

}  // namespace anydevice
