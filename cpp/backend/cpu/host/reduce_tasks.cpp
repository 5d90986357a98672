#include "backend/cpu/host/reduce_tasks.h"

#include "backend/cpu/host/grain.h"

namespace anydevice::cpu {
namespace {

// Few outputs are split into about this many tasks. It must not depend on the number of threads,
// because it sets the order of additions.
constexpr int64_t kWantedTasks = 64;

class Scheduler {
 public:
  Scheduler(const ReduceCall& call, bool mean, const ReduceKernel& kernel)
      : tasks_{call, mean, loops_of(call), {}, {}, 0, false, false}, kernel_(kernel) {
    const Loop::Level kept = tasks_.kept = tasks_.loops.kept.level(0);
    const Loop::Level run = tasks_.run = tasks_.loops.reduced.level(0);
    const int64_t length = tasks_.length = tasks_.loops.reduced.count();
    // Vectors lie across outputs when that is where memory is contiguous, or when runs are short.
    const bool across = tasks_.across =
        kept.size >= kernel.lanes &&
        (run.size < 4 * kernel.lanes || magnitude(kept.stride[1]) < magnitude(run.stride[1]));
    const bool interleaved = tasks_.interleaved =
        !kernel.has_integers && kept.stride[1] == 1 && run.stride[1] == kept.size &&
        kept.size <= kMaxColumns / kJoinedRows && run.size >= 4 * kJoinedRows;
    const int64_t worth_a_task = ceil_div(kGrain, greater<int64_t>(length, 1));
    const int64_t wanted = across ? greater(worth_a_task, kept.size / 4) : worth_a_task;
    group_ = lesser(kept.size, across ? round_up(wanted, 256) : wanted);
    group_ = interleaved ? kept.size : lesser(group_, kMaxColumns);
    groups_ = tasks_.loops.kept.count(1) * ceil_div(kept.size, group_);
    const int64_t shortest_part = interleaved ? kGrain / group_ : across ? 512 : kGrain;
    parts_ = greater<int64_t>(1, lesser(kWantedTasks / groups_, length / shortest_part));
  }

  void run() const {
    const Context& context = tasks_.call.context;
    const Loop::Level& kept = tasks_.kept;
    const int64_t length = tasks_.length;
    const bool is_short = tasks_.loops.reduced.depth == 1 && length > 0 && length <= 16 &&
                          kept.stride[0] == 1 && kept.stride[1] == 1 && kept.size <= kMaxColumns;
    if (is_short && kernel_.reduce_short != nullptr) {
      context.parallel_for(
          tasks_.loops.kept.count(1), kGrain / length / kept.size,
          [&](int64_t begin, int64_t end) { kernel_.reduce_short(tasks_, begin, end); });
    } else if (parts_ == 1) {
      const int64_t grain = kGrain / group_ / greater<int64_t>(length, 1);
      context.parallel_for(groups_, grain, [&](int64_t begin, int64_t end) {
        alignas(int64_t) char states[kMaxColumns * kMaxStateBytes];
        for (int64_t group = begin; group < end; ++group) {
          const ReduceGroup where = locate(group);
          kernel_.take(tasks_, states, where, 0, length);
          kernel_.finish(tasks_, states, where);
        }
      });
    } else {
      run_in_parts();
    }
  }

 private:
  void run_in_parts() const {
    const Context& context = tasks_.call.context;
    const int64_t bytes = group_ * kernel_.state_bytes;
    const int64_t share = ceil_div(tasks_.length, parts_);
    char* states = context.scratch<char>(groups_ * parts_ * bytes);
    context.parallel_tasks(groups_ * parts_, [&](int64_t task, int) {
      const int64_t begin = task % parts_ * share;
      kernel_.take(tasks_, states + task * bytes, locate(task / parts_), begin,
                   lesser(tasks_.length, begin + share));
    });
    for (int64_t group = 0; group < groups_; ++group) {
      char* first = states + group * parts_ * bytes;
      const ReduceGroup where = locate(group);
      for (int64_t part = 1; part < parts_; ++part)
        kernel_.merge(first, first + part * bytes, where.count);
      kernel_.finish(tasks_, first, where);
    }
  }

  ReduceGroup locate(int64_t group) const {
    const Loop::Level& kept = tasks_.kept;
    const int64_t per_line = ceil_div(kept.size, group_);
    const Loop::Offsets line = tasks_.loops.kept.at(group / per_line, 1);
    const int64_t first = group % per_line * group_;
    return {line.of[0] + first * kept.stride[0], line.of[1] + first * kept.stride[1],
            lesser(group_, kept.size - first)};
  }

  ReduceTasks tasks_;
  const ReduceKernel& kernel_;
  // The outputs of a group, the number of groups, and the parts into which each one's steps are
  // cut.
  int64_t group_;
  int64_t groups_;
  int64_t parts_;
};

}  // namespace

int64_t ReduceTasks::offset_of(int64_t line) const { return loops.reduced.at(line, 1).of[1]; }

void run_reduction(const ReduceCall& call, bool mean, const ReduceKernel& kernel) {
  Scheduler(call, mean, kernel).run();
}

}  // namespace anydevice::cpu
