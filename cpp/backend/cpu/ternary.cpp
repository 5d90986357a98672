// Elementwise functions of three tensors.

#include "backend/cpu/elementary.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/map.h"
#include "backend/cpu/span.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// T is an unsigned integer of the elements' size.
template <class T>
void run_where(const Run& run) {
  const Input<uint8_t> condition(run.in[0], run.repeats(0));
  const Input<T> first(run.in[1], run.repeats(1));
  const Input<T> second(run.in[2], run.repeats(2));
  generate(
      static_cast<T*>(run.out), run.count, run.streaming,
      [c = condition.reader(), a = first.reader(), b = second.reader()](int64_t i, auto width) {
        const Vec<T> if_true = a.at(i, width);
        const Vec<T> if_false = b.at(i, width);
        return c.template at<T>(i, width) != 0 ? if_true : if_false;
      });
}

template <class T>
void run_clip(const Run& run) {
  const Input<T> values(run.in[0], run.repeats(0));
  const Input<T> lowest(run.in[1], run.repeats(1));
  const Input<T> highest(run.in[2], run.repeats(2));
  generate(
      static_cast<T*>(run.out), run.count, run.streaming,
      [x = values.reader(), min = lowest.reader(), max = highest.reader()](int64_t i, auto width) {
        return minimum(maximum(x.at(i, width), min.at(i, width)), max.at(i, width));
      });
}

}  // namespace

void compute(const WhereCall& call) {
  const auto kernel = [](auto tag) -> RunKernel { return run_where<typename decltype(tag)::type>; };
  map(elementwise(call, call.condition, call.a, call.b), with_bits(call.out.itemsize(), kernel), 1,
      3);
}

void compute(const ClipCall& call) {
  const auto kernel = [](auto tag) -> RunKernel { return run_clip<typename decltype(tag)::type>; };
  map(elementwise(call, call.x, call.min, call.max), with_arithmetic(call.out.dtype(), kernel), 1,
      3);
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
