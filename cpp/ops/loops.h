// Turns a call's views into the fewest, longest loops. Operand 0 is the first output.
#pragma once

#include "ops/attention.h"
#include "ops/call.h"
#include "ops/loop.h"
#include "ops/reduction.h"

namespace anydevice {

static_assert(Loop::kMaxDepth == kMaxDims);

// The stride of `view` along the axis `back` places from the end, or 0 where it is broadcast.
int64_t broadcast_stride(const TensorView& view, int back);
// Adds a level outside all the others, unless it has one step.
void wrap(Loop& loop, const Loop::Level& level);
// Joins each level that carries on where the one inside it ends.
void merge(Loop& loop);

// Every element, in the output's memory order, with the inputs broadcast.
Loop loop_of(const Elementwise& call);

struct ReduceLoops {
  Loop kept;
  // Where the result is a position, these are in the order of the axes, so that a step's number
  // is its position.
  Loop reduced;
};
ReduceLoops loops_of(const ReduceCall& call);

// Operand 1 is x, and operand 2 the last output.
struct RowLoops {
  Loop rows;
  // Its size is that of x's rows.
  Loop::Level row;
};
RowLoops loops_of(const RowsCall& call);
RowLoops loops_of(const ScanCall& call);
RowLoops loops_of(const SortCall& call);
// For operands that are all a contiguous matrix.
RowLoops dense_row_loops(int64_t count, int64_t length);

// Operand 0 has one slice for each index, operand 1 is the tensor that is indexed, and operand 2
// the indices. So for `put`, operand 0 is the input and operand 1 the output.
struct TakeLoops {
  Loop outer;
  // The levels along which the indices differ. Only with `along` do they move operand 1.
  Loop indices;
  Loop inner;
  int64_t axis_size;
  int64_t axis_stride;
};
TakeLoops loops_of(const Indexing& call);
[[noreturn]] void fail_bad_index(int64_t index, const Indexing& call);

// out (m, n) = a (m, k) times b (k, n), for each step of `batch`; a is operand 1 and b operand 2.
struct MatmulLoops {
  Loop batch;
  int64_t m;
  int64_t n;
  int64_t k;
  Strides out;
  Strides a;
  Strides b;

  // Turns these into the loops of the transposed product, in which a and b change places.
  void transpose();
};
MatmulLoops loops_of(const MatmulCall& call);

AttentionLoops loops_of(const AttentionCall& call);

// out (m, n) = x (m, k) times the transpose of the weights (n, k). For `dequantize`, out is (n, k).
struct QuantizedSizes {
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t panel_bytes;
};
QuantizedSizes sizes_of(const QuantizedLinearCall& call);
QuantizedSizes sizes_of(const DequantizeCall& call);

}  // namespace anydevice
