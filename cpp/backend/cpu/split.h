// Splitting work among threads that each need scratch memory.
#pragma once

#include "ops/call.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

// As Context::parallel_for, but calls body(begin, end, scratch), with `room` values of T that no
// other running task has.
template <class T, class Body>
void parallel_with_scratch(const Context& context, int64_t count, int64_t grain, int64_t room,
                           const Body& body) {
  const int64_t tasks = ceil_div(count, grain);
  T* scratch =
      room == 0 ? nullptr : context.scratch<T>(lesser<int64_t>(tasks, context.threads()) * room);
  context.parallel_tasks(tasks, [&](int64_t task, int worker) {
    body(task * grain, lesser(count, (task + 1) * grain), scratch + worker * room);
  });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
