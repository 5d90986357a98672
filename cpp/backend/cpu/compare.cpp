// Comparisons, and the tests for NaN and infinity.

#include "backend/cpu/elementary.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/map.h"
#include "backend/cpu/span.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

template <class V>
ANYDEVICE_INLINE auto apply(OpTag<Op::Equal>, V a, V b) {
  return a == b;
}

template <class V>
ANYDEVICE_INLINE auto apply(OpTag<Op::NotEqual>, V a, V b) {
  return a != b;
}

template <class V>
ANYDEVICE_INLINE auto apply(OpTag<Op::Less>, V a, V b) {
  return a < b;
}

template <class V>
ANYDEVICE_INLINE auto apply(OpTag<Op::LessEqual>, V a, V b) {
  return a <= b;
}

template <class V>
ANYDEVICE_INLINE auto apply(OpTag<Op::Greater>, V a, V b) {
  return a > b;
}

template <class V>
ANYDEVICE_INLINE auto apply(OpTag<Op::GreaterEqual>, V a, V b) {
  return a >= b;
}

template <class V>
ANYDEVICE_INLINE auto apply(OpTag<Op::IsNan>, V x, V /*infinity*/) {
  return x != x;
}

template <class V>
ANYDEVICE_INLINE auto apply(OpTag<Op::IsFinite>, V x, V infinity) {
  return absolute(x) < infinity;
}

template <class V>
ANYDEVICE_INLINE auto apply(OpTag<Op::IsInf>, V x, V infinity) {
  return absolute(x) == infinity;
}

template <Op kOp, class T>
void run_comparison(const Run& run) {
  const Input<T> left(run.in[0], run.repeats(0));
  const Input<T> right(run.in[1], run.repeats(1));
  auto* out = static_cast<uint8_t*>(run.out);
  for_each_vector<Compute<T>>(
      run.count, [out, a = left.reader(), b = right.reader()](int64_t i, auto width) {
        store(out + i, to_bools(apply(OpTag<kOp>{}, a.at(i, width), b.at(i, width))), width);
      });
}

template <Family kFamily, class T>
RunKernel comparison_kernel(Op op) {
  return with_op<kFamily, T>(
      op, [](auto which) -> RunKernel { return run_comparison<decltype(which)::kValue, T>; });
}

}  // namespace

void compute(const CompareCall& call) {
  const auto kernel = [&](auto tag) {
    return comparison_kernel<Family::Compare, typename decltype(tag)::type>(call.op);
  };
  map(elementwise(call, call.a, call.b), with_ordered(call.a.dtype(), kernel), 1, 2);
}

void compute(const ClassifyCall& call) {
  const auto kernel = [&](auto tag) {
    return comparison_kernel<Family::Classify, typename decltype(tag)::type>(call.op);
  };
  map(elementwise(call, call.x, call.infinity), with_float(call.x.dtype(), kernel), 1, 2);
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
