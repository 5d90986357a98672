// The calls of the fused families, for the kernels of every back end. CUDA kernels include this
// too.
#pragma once

#include "ops/attention.h"
#include "ops/op.h"

#ifndef __CUDACC_RTC__
#include "ops/loops.h"
#endif

namespace anydevice {

struct LinearsSizes {
  static constexpr int kMost = 3;

  int64_t m;
  int64_t k;
  // The columns of each product, or 0 for one that is absent.
  int64_t n[kMost];
  // From one row's factors to the next one's.
  int64_t factors_stride;

  // The tiles of all the products together, where one has `width` columns of one product.
  ANYDEVICE_INLINE int64_t count_tiles(int64_t width) const {
    return ceil_div(n[0], width) + ceil_div(n[1], width) + ceil_div(n[2], width);
  }

  struct Tile {
    int product;
    // Its number within that product.
    int64_t number;
    // Where that product starts in the output.
    int64_t start;
  };

  ANYDEVICE_INLINE Tile tile(int64_t number, int64_t width) const {
    Tile found{0, number, 0};
    for (; found.number >= ceil_div(n[found.product], width); ++found.product) {
      found.number -= ceil_div(n[found.product], width);
      found.start += m * n[found.product];
    }
    return found;
  }
};

struct CacheWriteLoops {
  Heads out;
  Heads x;
  // From one sequence to the next, and from one of its positions to the next.
  Strides positions;
  Strides rows;
  int64_t batch;
  int64_t heads;
  int64_t length;
  int64_t pairs;
  int64_t capacity;
  // In features: from a pair's first to its second, and to the next pair's first.
  int64_t partner;
  int64_t pair_step;
};

// One op of a chain, in 16 bits of its links. A link of zeros ends the chain.
struct Link {
  static constexpr int kMost = 4;
  // The other side of a binary op, beside 0 to 2 for the inputs: the link's number, or the result
  // so far.
  static constexpr int kNumber = 3;
  static constexpr int kItself = 4;

  Op op;
  int other;
  // Whether the other side is the left one.
  bool swapped;

  ANYDEVICE_INLINE static Link at(uint64_t links, int number) {
    const auto bits = static_cast<int>(number < kMost ? links >> (16 * number) & 0xffff : 0);
    return {static_cast<Op>(bits & 0xff), bits >> 8 & 7, bits >> 11 != 0};
  }
  ANYDEVICE_INLINE bool is_end() const { return op == Op{}; }
};

// The ops that a chain can have. The rest are long enough to cost every chain registers.
ANYDEVICE_INLINE constexpr bool is_binary_link(Op op) {
  return op == Op::Add || op == Op::Subtract || op == Op::Multiply || op == Op::Divide ||
         op == Op::Maximum || op == Op::Minimum;
}
ANYDEVICE_INLINE constexpr bool is_unary_link(Op op) {
  return op == Op::Negative || op == Op::Abs || op == Op::Exp || op == Op::Log || op == Op::Sqrt ||
         op == Op::Tanh || op == Op::Sigmoid || op == Op::Relu || op == Op::Silu ||
         op == Op::Gelu || op == Op::GeluTanh;
}

#ifndef __CUDACC_RTC__
LinearsSizes sizes_of(const LinearsCall& call);
CacheWriteLoops loops_of(const CacheWriteCall& call);

ANYDEVICE_INLINE Elementwise elementwise(const ChainCall& call) {
  const int count = call.z != nullptr ? 3 : (call.y != nullptr ? 2 : 1);
  return {call, call.out, {&call.x, call.y, call.z}, count};
}

// Whether a chain has only ops that one can have.
bool has_known_links(const ChainCall& call);

// The float32 number of each link.
struct LinkNumbers {
  float of[Link::kMost];
};
LinkNumbers numbers_of(const ChainCall& call);
#endif

}  // namespace anydevice
