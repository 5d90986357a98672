#include "ops/loops.h"

#include <cassert>
#include <cinttypes>
#include <utility>

namespace anydevice {
namespace {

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

RowLoops row_loops(const TensorView& x, const TensorView& first_output,
                   const TensorView& last_output, int row_axis) {
  RowLoops loops;
  for (int axis = x.ndim() - 1; axis >= 0; --axis) {
    const Loop::Level level{x.size(axis),
                            {first_output.stride(axis), x.stride(axis), last_output.stride(axis)}};
    if (axis == row_axis) {
      loops.row = level;
    } else {
      wrap(loops.rows, level);
    }
  }
  sort_by(loops.rows, 1);
  merge(loops.rows);
  return loops;
}

void wrap_slices(TakeLoops& loops, const Indexing& call) {
  const TensorView& x = call.indexed;
  const TensorView& indices = call.indices;
  const TensorView& out = call.slices;
  int out_axis = out.ndim();
  for (int axis = x.ndim() - 1; axis > call.axis; --axis) {
    wrap(loops.inner, {x.size(axis), {out.stride(--out_axis), x.stride(axis)}});
  }
  for (int axis = indices.ndim() - 1; axis >= 0; --axis) {
    wrap(loops.indices, {indices.size(axis), {out.stride(--out_axis), 0, indices.stride(axis)}});
  }
  for (int axis = call.axis - 1; axis >= 0; --axis) {
    wrap(loops.outer, {x.size(axis), {out.stride(axis), x.stride(axis)}});
  }
}

// The axes over which the indices broadcast make up a slice.
void wrap_along_axis(TakeLoops& loops, const Indexing& call) {
  const TensorView& out = call.slices;
  for (int back = 1; back <= out.ndim(); ++back) {
    const bool is_indexed = out.ndim() - back == call.axis;
    const int64_t index_stride = broadcast_stride(call.indices, back);
    const int64_t stride = is_indexed ? 0 : broadcast_stride(call.indexed, back);
    wrap(is_indexed || index_stride != 0 ? loops.indices : loops.inner,
         {out.size(-back), {out.stride(-back), stride, index_stride}});
  }
}

}  // namespace

int64_t broadcast_stride(const TensorView& view, int back) {
  return back <= view.ndim() && view.size(-back) != 1 ? view.stride(-back) : 0;
}

void wrap(Loop& loop, const Loop::Level& level) {
  if (level.size == 1) return;
  assert(loop.depth < Loop::kMaxDepth);
  loop.levels[loop.depth++] = level;
}

void merge(Loop& loop) {
  int kept = 0;
  for (int index = 0; index < loop.depth; ++index) {
    if (kept > 0 && continues(loop.levels[kept - 1], loop.levels[index])) {
      loop.levels[kept - 1].size *= loop.levels[index].size;
    } else if (kept++ != index) {
      loop.levels[kept - 1] = loop.levels[index];
    }
  }
  loop.depth = kept;
}

Loop loop_of(const Elementwise& call) {
  const TensorView& out = call.out;
  Loop loop;
  for (int back = 1; back <= out.ndim(); ++back) {
    if (out.size(-back) == 1) continue;
    assert(loop.depth < Loop::kMaxDepth);
    // The level is made in place, since a copy would wait for each of these stores.
    Loop::Level& level = loop.levels[loop.depth++];
    level.size = out.size(-back);
    level.stride[0] = out.stride(-back);
    for (int input = 0; input + 1 < Loop::kOperands; ++input) {
      const bool exists = input < call.input_count;
      level.stride[input + 1] = exists ? broadcast_stride(*call.inputs[input], back) : 0;
    }
  }
  sort_by(loop, 0);
  merge(loop);
  return loop;
}

ReduceLoops loops_of(const ReduceCall& call) {
  const TensorView& x = call.x;
  const TensorView& out = call.out;
  ReduceLoops loops;
  int out_axis = out.ndim();
  for (int axis = x.ndim() - 1; axis >= 0; --axis) {
    if ((call.axes >> axis & 1U) != 0) {
      wrap(loops.reduced, {x.size(axis), {0, x.stride(axis)}});
      if (out.ndim() == x.ndim()) --out_axis;
    } else {
      wrap(loops.kept, {x.size(axis), {out.stride(--out_axis), x.stride(axis)}});
    }
  }
  sort_by(loops.kept, 1);
  merge(loops.kept);
  if (reduction_of(call.op).outcome != Outcome::Position) sort_by(loops.reduced, 1);
  merge(loops.reduced);
  return loops;
}

RowLoops loops_of(const RowsCall& call) { return row_loops(call.x, call.out, call.out, call.axis); }

RowLoops loops_of(const ScanCall& call) { return row_loops(call.x, call.out, call.out, call.axis); }

RowLoops loops_of(const SortCall& call) {
  const TensorView& last = call.positions != nullptr ? *call.positions : *call.values;
  return row_loops(call.x, first_output(call), last, call.axis);
}

RowLoops dense_row_loops(int64_t count, int64_t length) {
  RowLoops loops;
  loops.row = {length, {1, 1, 1}};
  wrap(loops.rows, {count, {length, length, length}});
  return loops;
}

TakeLoops loops_of(const Indexing& call) {
  TakeLoops loops;
  loops.axis_size = call.indexed.size(call.axis);
  loops.axis_stride = call.indexed.stride(call.axis);
  (call.along ? wrap_along_axis : wrap_slices)(loops, call);
  sort_by(loops.inner, 0);
  for (Loop* loop : {&loops.outer, &loops.indices, &loops.inner}) merge(*loop);
  return loops;
}

void fail_bad_index(int64_t index, const Indexing& call) {
  fail(ErrorKind::Index, "index %" PRId64 " is out of range for axis %d, whose size is %" PRId64,
       index, call.axis, call.indexed.size(call.axis));
}

void MatmulLoops::transpose() {
  std::swap(m, n);
  std::swap(a, b);
  for (Strides* strides : {&out, &a, &b}) std::swap(strides->row, strides->column);
  for (int index = 0; index < batch.depth; ++index) {
    std::swap(batch.levels[index].stride[1], batch.levels[index].stride[2]);
  }
}

MatmulLoops loops_of(const MatmulCall& call) {
  const TensorView& a = call.a;
  const TensorView& b = call.b;
  const TensorView& out = call.out;
  MatmulLoops loops;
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
      wrap(loops.batch, level);
    }
  }
  merge(loops.batch);
  loops.m = rows.size;
  loops.n = out.size(-1);
  loops.k = a.size(-1);
  loops.out = {rows.stride[0], out.stride(-1)};
  loops.a = {rows.stride[1], a.stride(-1)};
  loops.b = {b.stride(-2), b.stride(-1)};
  return loops;
}

AttentionLoops loops_of(const AttentionCall& call) {
  const auto heads = [](const TensorView& view) {
    return Heads{broadcast_stride(view, 4),
                 broadcast_stride(view, 3),
                 {broadcast_stride(view, 2), broadcast_stride(view, 1)}};
  };
  const TensorView& q = call.q;
  const TensorView& v = call.v;
  const bool masked = call.mask != nullptr;
  return {heads(call.out),
          heads(q),
          heads(call.k),
          heads(v),
          masked ? heads(*call.mask) : Heads{},
          q.size(0),
          q.size(1),
          q.size(1) / v.size(1),
          q.size(2),
          v.size(2),
          q.size(3),
          v.size(3),
          call.scale,
          call.softcap,
          masked ? call.mask->dtype() : q.dtype(),
          masked,
          call.left,
          call.right,
          static_cast<const float*>(data_of(call.sinks)),
          static_cast<const int64_t*>(data_of(call.lengths)),
          call.lengths != nullptr ? broadcast_stride(*call.lengths, 1) : 0};
}

QuantizedSizes sizes_of(const QuantizedLinearCall& call) {
  const TensorView& out = call.out;
  const int64_t k = call.x.size(-1);
  return {out.numel() / out.size(-1), out.size(-1), k, encoding_of(call.format).panel_bytes(k)};
}

QuantizedSizes sizes_of(const DequantizeCall& call) {
  const int64_t k = call.out.size(-1);
  return {1, call.rows.numel(), k, encoding_of(call.format).panel_bytes(k)};
}

}  // namespace anydevice
