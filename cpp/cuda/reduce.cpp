// Launches of the reduction kernels.

#include "cuda/ops.h"

namespace anydevice::cuda {
namespace {

// A thread's steps are worth a part of their own from this many, and its sum must not grow past the
// second number, at which a float starts to lose digits.
constexpr int64_t kFewestSteps = 16;
constexpr int64_t kMostSteps = 256;

// `threads` would each take `steps` if nothing were split.
int64_t choose_parts(const Call& call, int64_t threads, int64_t steps) {
  const int64_t to_fill = lesser(ceil_div(2 * busy_threads(call), threads), steps / kFewestSteps);
  return greater<int64_t>(1, greater(to_fill, ceil_div(steps, kMostSteps)));
}

}  // namespace

void reduce(const Call& call) {
  const TensorView& x = call.inputs[0];
  const ReducePlan plan = plan_reduce(call);
  ReduceParams p{};
  p.kept = with_innermost(plan.kept);
  p.reduced = with_innermost(plan.reduced);
  p.out = call.outputs[0].data();
  p.outputs = p.kept.count();
  p.length = p.reduced.count();
  p.op = call.op;
  const Loop::Level line = p.kept.levels[0];
  const Loop::Level run = p.reduced.levels[0];
  const std::string kind = call.op == Op::Sum || call.op == Op::Mean ? "sum" : "extreme";
  const auto name = [&](const char* stage) {
    return kernel_name((kind + stage).c_str(), x.dtype());
  };

  const bool across = line.size >= 8 && magnitude(line.stride[1]) < magnitude(run.stride[1]);
  int64_t items = p.outputs;
  if (across) {
    const int pack = x.itemsize() == 8 ? kAcrossPack<double> : kAcrossPack<float>;
    p.in = array(x, pack, line.stride[1],
                 steps_by_packs(p.kept, 1, 1, pack) && steps_by_packs(p.reduced, 0, 1, pack));
    // Short reductions leave a tall block's lower rows idle, so those get a wide one.
    const int64_t widest =
        greater<int64_t>(kWarp, kThreads / power_of_two_from(ceil_div(p.length, 4)));
    p.width = static_cast<int>(lesser(widest, power_of_two_from(ceil_div(line.size, pack))));
    items = p.kept.count(1) * ceil_div(line.size, pack * p.width);
    p.parts = choose_parts(call, items * kThreads, ceil_div(p.length, kThreads / p.width));
  } else {
    const int pack = 16 / x.itemsize();
    p.in = array(x, pack, run.stride[1],
                 steps_by_packs(p.kept, 0, 1, pack) && steps_by_packs(p.reduced, 1, 1, pack));
    const int64_t packs = ceil_div(run.size, pack) * p.reduced.count(1);
    const int64_t width = power_of_two_from(ceil_div(packs, 4));
    p.width = static_cast<int>(width >= kThreads ? kThreads : lesser<int64_t>(width, kWarp));
    p.parts = choose_parts(call, items * p.width, ceil_div(packs, p.width));
  }
  if (p.parts > 1) p.partials = call.context.scratch<int64_t>(2 * p.outputs * p.parts);
  launch(call, name(across ? "_across" : "_along"), items * p.parts, across ? kThreads : p.width,
         kThreads, p);
  if (p.parts == 1) return;
  p.width = p.parts > kThreads
                ? kThreads
                : static_cast<int>(lesser<int64_t>(kWarp, power_of_two_from(p.parts)));
  launch(call, name("_finish"), p.outputs, p.width, kThreads, p);
}

}  // namespace anydevice::cuda
