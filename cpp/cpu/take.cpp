// Gathering along one axis by a tensor of indices.

#include "common/plan.h"
#include "cpu/kernels.h"
#include "cpu/span.h"
#include "cpu/tile.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// Where one index's slice lies, in elements.
struct Move {
  int64_t to;
  int64_t from;
};

// Each index is read once and checked before anything is written: a bad one leaves the output as it
// was, and another thread that changes one cannot cause a stray read.
const Move* resolve(const Call& call, const TakePlan& plan) {
  const TensorView& indices = call.inputs[1];
  const int64_t count = plan.indices.count();
  auto* moves = call.context.scratch<Move>(count);
  for (int64_t i = 0; i < count; ++i) {
    const Loop::Offsets at = plan.indices.at(i);
    const int64_t index = indices.dtype() == DType::Int32
                              ? indices.data<const volatile int32_t>()[at.of[2]]
                              : indices.data<const volatile int64_t>()[at.of[2]];
    if (index < -plan.axis_size || index >= plan.axis_size) fail_bad_index(index, call);
    moves[i] = {at.of[0], (index < 0 ? index + plan.axis_size : index) * plan.axis_stride};
  }
  return moves;
}

template <class T>
void move_slices(T* out, T* x, const Move* moves, int64_t count, const Loop& inner,
                 bool streaming) {
  const Loop::Level columns = inner.level(0);
  const Loop::Level rows = inner.level(1);
  if (inner.depth == 0) {
    for (int64_t i = 0; i < count; ++i) write(out + moves[i].to, read<T>(x + moves[i].from));
  } else if (inner.depth == 1 && columns.stride[0] == 1 && columns.stride[1] == 1) {
    for (int64_t i = 0; i < count; ++i) {
      const T* in = x + moves[i].from;
      const T* next = x + moves[lesser(i + 1, count - 1)].from;
      generate(out + moves[i].to, columns.size, streaming, [in, next](int64_t at, auto width) {
        __builtin_prefetch(next + at, 0, 2);
        return load(in + at, width);
      });
    }
  } else {
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t plane = 0; plane < inner.count(2); ++plane) {
        const Loop::Offsets at = inner.at(plane, 2);
        copy_tile({out + moves[i].to + at.of[0], rows.stride[0], columns.stride[0]},
                  {x + moves[i].from + at.of[1], rows.stride[1], columns.stride[1]}, rows.size,
                  columns.size, sizeof(T));
      }
    }
  }
}

}  // namespace

void take(const Call& call) {
  const TakePlan plan = plan_take(call);
  const Move* moves = resolve(call, plan);
  const TensorView& out = call.outputs[0];
  const int64_t count = plan.indices.count();
  const bool streaming = out.numel() * out.itemsize() >= kStreamingBytes;
  const int64_t grain = ceil_div(kGrain, plan.inner.count() + 2);
  with_bits(out.itemsize(), [&](auto tag) {
    using T = typename decltype(tag)::type;
    call.context.parallel_for(plan.outer.count() * count, grain, [&](int64_t begin, int64_t end) {
      while (begin < end) {
        const Loop::Offsets at = plan.outer.at(begin / count);
        const int64_t first = begin % count;
        const int64_t length = lesser(end - begin, count - first);
        move_slices(out.data<T>() + at.of[0], call.inputs[0].data<T>() + at.of[1], moves + first,
                    length, plan.inner, streaming);
        begin += length;
      }
      if (streaming) finish_streaming();
    });
  });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
