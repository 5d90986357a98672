// Turns a call's views into the fewest, longest loops. Operand 0 is the first output.
#pragma once

#include "ops/attention.h"
#include "ops/call.h"
#include "ops/loop.h"
#include "ops/reduction.h"
#include "ops/rope.h"

namespace anydevice {

static_assert(Loop::kMaxDepth == kMaxDims);

// Every element, in the output's memory order, with the inputs broadcast.
Loop plan_elementwise(const TensorView& out, const TensorView* inputs, int input_count);

struct ReducePlan {
  Loop kept;
  // Where the result is a position, these are in the order of the axes, so that a step's number
  // is its position.
  Loop reduced;
};
ReducePlan plan_reduce(const Call& call);

// Operand 1 is x, and operand 2 the last output.
struct RowPlan {
  Loop rows;
  // Its size is that of x's rows.
  Loop::Level row;
};
RowPlan plan_rows(const Call& call);
// For operands that are all a contiguous matrix.
RowPlan plan_dense_rows(int64_t count, int64_t length);

// Operand 0 has one slice for each index, operand 1 is the tensor that is indexed, and operand 2
// the indices. So for `put`, operand 0 is the input and operand 1 the output. Its indices are int64
// and all different, but for those that equal the axis's size, which are skipped.
struct TakePlan {
  Loop outer;
  Loop indices;
  Loop inner;
  int64_t axis_size;
  int64_t axis_stride;
};
TakePlan plan_take(const Call& call);
[[noreturn]] void fail_bad_index(int64_t index, const Call& call);

// out (m, n) = a (m, k) times b (k, n), for each step of `batch`; a is operand 1 and b operand 2.
struct MatmulPlan {
  Loop batch;
  int64_t m;
  int64_t n;
  int64_t k;
  Strides out;
  Strides a;
  Strides b;

  // Turns this into the plan of the transposed product, in which a and b change places.
  void transpose();
};
MatmulPlan plan_matmul(const Call& call);

AttentionPlan plan_attention(const Call& call);

RopePlan plan_rope(const Call& call);

// out (m, n) = x (m, k) times the transpose of the weights (n, k). For `dequantize`, out is (n, k).
struct QuantizedPlan {
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t panel_bytes;
};
QuantizedPlan plan_quantized_linear(const Call& call);
QuantizedPlan plan_dequantize(const Call& call);

}  // namespace anydevice
