#include "ops/loops.h"

#include <cassert>
#include <cinttypes>
#include <utility>

namespace anydevice {
namespace {

// The stride of `view` along the axis `back` places from the end, or 0 where it is broadcast.
int64_t broadcast_stride(const TensorView& view, int back) {
  return back <= view.ndim() && view.size(-back) != 1 ? view.stride(-back) : 0;
}

// Adds a level outside all the others.
void wrap(Loop& loop, const Loop::Level& level) {
  if (level.size == 1) return;
  assert(loop.depth < Loop::kMaxDepth);
  loop.levels[loop.depth++] = level;
}

// Puts the operand's smallest strides innermost.
void sort_by(Loop& loop, int operand) {
  const auto key = [&](int index) { return magnitude(loop.levels[index].stride[operand]); };
  for (int next = 1; next < loop.depth; ++next) {
    for (int index = next; index > 0 && key(index) < key(index - 1); --index) {
      std::swap(loop.levels[index], loop.levels[index - 1]);
    }
  }
}

bool continues(const Loop::Level& inner, const Loop::Level& outer) {
  for (int operand = 0; operand < Loop::kOperands; ++operand) {
    int64_t span = 0;
    if (__builtin_mul_overflow(inner.stride[operand], inner.size, &span)) return false;
    if (span != outer.stride[operand]) return false;
  }
  return true;
}

// Joins each level that carries on where the one inside it ends.
void merge(Loop& loop) {
  int kept = 0;
  for (int index = 0; index < loop.depth; ++index) {
    if (kept > 0 && continues(loop.levels[kept - 1], loop.levels[index])) {
      loop.levels[kept - 1].size *= loop.levels[index].size;
    } else {
      loop.levels[kept++] = loop.levels[index];
    }
  }
  loop.depth = kept;
}

}  // namespace

Loop plan_elementwise(const TensorView& out, const TensorView* inputs, int input_count) {
  Loop loop;
  for (int back = 1; back <= out.ndim(); ++back) {
    Loop::Level level{out.size(-back), {out.stride(-back)}};
    for (int input = 0; input < input_count; ++input) {
      level.stride[input + 1] = broadcast_stride(inputs[input], back);
    }
    wrap(loop, level);
  }
  sort_by(loop, 0);
  merge(loop);
  return loop;
}

ReducePlan plan_reduce(const Call& call) {
  const TensorView& x = call.inputs[0];
  const TensorView& out = call.outputs[0];
  ReducePlan plan;
  int out_axis = out.ndim();
  for (int axis = x.ndim() - 1; axis >= 0; --axis) {
    if ((call.options.axes >> axis & 1U) != 0) {
      wrap(plan.reduced, {x.size(axis), {0, x.stride(axis)}});
      if (out.ndim() == x.ndim()) --out_axis;
    } else {
      wrap(plan.kept, {x.size(axis), {out.stride(--out_axis), x.stride(axis)}});
    }
  }
  sort_by(plan.kept, 1);
  merge(plan.kept);
  if (reduction_of(call.op).outcome != Outcome::Position) sort_by(plan.reduced, 1);
  merge(plan.reduced);
  return plan;
}

RowPlan plan_rows(const Call& call) {
  const TensorView& x = call.inputs[0];
  RowPlan plan;
  for (int axis = x.ndim() - 1; axis >= 0; --axis) {
    const int64_t last = call.outputs[call.op == Op::TopK ? 1 : 0].stride(axis);
    const Loop::Level level{x.size(axis), {call.outputs[0].stride(axis), x.stride(axis), last}};
    if (axis == call.axis()) {
      plan.row = level;
    } else {
      wrap(plan.rows, level);
    }
  }
  sort_by(plan.rows, 1);
  merge(plan.rows);
  return plan;
}

RowPlan plan_dense_rows(int64_t count, int64_t length) {
  RowPlan plan;
  plan.row = {length, {1, 1, 1}};
  wrap(plan.rows, {count, {length, length, length}});
  return plan;
}

TakePlan plan_take(const Call& call) {
  const TensorView& x = call.indexed();
  const TensorView& indices = call.inputs[1];
  const TensorView& out = call.slices();
  TakePlan plan;
  plan.axis_size = x.size(call.axis());
  plan.axis_stride = x.stride(call.axis());
  int out_axis = out.ndim();
  for (int axis = x.ndim() - 1; axis > call.axis(); --axis) {
    wrap(plan.inner, {x.size(axis), {out.stride(--out_axis), x.stride(axis)}});
  }
  for (int axis = indices.ndim() - 1; axis >= 0; --axis) {
    wrap(plan.indices, {indices.size(axis), {out.stride(--out_axis), 0, indices.stride(axis)}});
  }
  for (int axis = call.axis() - 1; axis >= 0; --axis) {
    wrap(plan.outer, {x.size(axis), {out.stride(axis), x.stride(axis)}});
  }
  sort_by(plan.inner, 0);
  for (Loop* loop : {&plan.outer, &plan.indices, &plan.inner}) merge(*loop);
  return plan;
}

void fail_bad_index(int64_t index, const Call& call) {
  fail(ErrorKind::Index, "index %" PRId64 " is out of range for axis %d, whose size is %" PRId64,
       index, call.axis(), call.indexed().size(call.axis()));
}

void MatmulPlan::transpose() {
  std::swap(m, n);
  std::swap(a, b);
  for (Strides* strides : {&out, &a, &b}) std::swap(strides->row, strides->column);
  for (int index = 0; index < batch.depth; ++index) {
    std::swap(batch.levels[index].stride[1], batch.levels[index].stride[2]);
  }
}

MatmulPlan plan_matmul(const Call& call) {
  const TensorView& a = call.inputs[0];
  const TensorView& b = call.inputs[1];
  const TensorView& out = call.outputs[0];
  MatmulPlan plan;
  Loop::Level rows{out.size(-2), {out.stride(-2), a.stride(-2), 0}};
  for (int back = 3; back <= out.ndim(); ++back) {
    const Loop::Level level{
        out.size(-back), {out.stride(-back), broadcast_stride(a, back), broadcast_stride(b, back)}};
    // Products that share b are one taller product.
    if (rows.size == 1 && level.stride[2] == 0) {
      rows = level;
    } else if (continues(rows, level)) {
      rows.size *= level.size;
    } else {
      wrap(plan.batch, level);
    }
  }
  merge(plan.batch);
  plan.m = rows.size;
  plan.n = out.size(-1);
  plan.k = a.size(-1);
  plan.out = {rows.stride[0], out.stride(-1)};
  plan.a = {rows.stride[1], a.stride(-1)};
  plan.b = {b.stride(-2), b.stride(-1)};
  return plan;
}

AttentionPlan plan_attention(const Call& call) {
  const auto heads = [](const TensorView& view) {
    return Heads{broadcast_stride(view, 4),
                 broadcast_stride(view, 3),
                 {broadcast_stride(view, 2), broadcast_stride(view, 1)}};
  };
  const TensorView& q = call.inputs[0];
  const TensorView& v = call.inputs[2];
  const bool masked = call.input_count > 3;
  return {heads(call.outputs[0]),
          heads(q),
          heads(call.inputs[1]),
          heads(v),
          masked ? heads(call.inputs[3]) : Heads{},
          q.size(0),
          q.size(1),
          q.size(1) / v.size(1),
          q.size(2),
          v.size(2),
          q.size(3),
          v.size(3),
          call.options.real,
          masked ? call.inputs[3].dtype() : q.dtype(),
          masked,
          call.options.causal};
}

RopePlan plan_rope(const Call& call) {
  const TensorView& out = call.outputs[0];
  const TensorView& x = call.inputs[0];
  const auto features = [&](int64_t size, int64_t apart, int64_t frequencies) {
    return Loop::Level{size, {out.stride(3) * apart, x.stride(3) * apart, 0, frequencies}};
  };
  const int64_t pairs = x.size(3) / 2;
  RopePlan plan;
  plan.partner = features(2, call.options.interleaved ? 1 : pairs, 0);
  plan.pairs = features(pairs, call.options.interleaved && pairs > 1 ? 2 : 1, 1);
  plan.heads = {x.size(1), {out.stride(1), x.stride(1)}};
  wrap(plan.positions,
       {x.size(2), {out.stride(2), x.stride(2), broadcast_stride(call.inputs[1], 1)}});
  wrap(plan.positions,
       {x.size(0), {out.stride(0), x.stride(0), broadcast_stride(call.inputs[1], 2)}});
  merge(plan.positions);
  return plan;
}

QuantizedPlan plan_quantized_linear(const Call& call) {
  const TensorView& out = call.outputs[0];
  const int64_t k = call.inputs[0].size(-1);
  return {out.numel() / out.size(-1), out.size(-1), k,
          encoding_of(call.options.format).panel_bytes(k)};
}

QuantizedPlan plan_dequantize(const Call& call) {
  const int64_t k = call.outputs[0].size(-1);
  return {1, call.inputs[1].numel(), k, encoding_of(call.options.format).panel_bytes(k)};
}

}  // namespace anydevice
