// The parts of Context that call the runtime, and the call of a custom op's body.

#include <atomic>
#include <cinttypes>

#include "api/float_mode.h"
#include "api/services.h"
#include "ops/call.h"

namespace anydevice {
namespace {

using Task = void (*)(const void* body, int64_t task, int worker);

// One parallel_tasks() call, as the thread pool sees it.
struct Job {
  const void* body;
  Task task;
  // The caller's, so that a result doesn't depend on which thread computed it.
  uint64_t mode = float_mode();
  mutable std::atomic<bool> failed{false};
  mutable std::exception_ptr error{};
};

void run_task(const void* erased, int64_t task, int worker) noexcept {
  const Job& job = *static_cast<const Job*>(erased);
  if (job.failed.load(std::memory_order_relaxed)) return;
  if (float_mode() != job.mode) set_float_mode(job.mode);
  try {
    job.task(job.body, task, worker);
  } catch (...) {
    if (!job.failed.exchange(true)) job.error = std::current_exception();
  }
}

}  // namespace

void Context::run_tasks(int64_t count, const void* body, Task task) const {
  const Job job{body, task};
  services_->run_tasks(*this, count, &job, run_task);
  if (job.error) std::rethrow_exception(job.error);
}

// For Rust's bodies, whose tasks never unwind.
extern "C" void anydevice_parallel_tasks(const Context& context, int64_t count, const void* body,
                                         Task task) noexcept {
  context.parallel_tasks(count, [&](int64_t number, int worker) { task(body, number, worker); });
}

Location scratch_buffer(const Context& context, int64_t count, int64_t itemsize) {
  Location memory{};
  detail::throw_reported([&](const detail::Reporter& reporter) {
    context.services_->scratch(context, count, itemsize, memory, reporter);
  });
  return memory;
}

void* Context::allocate_scratch(int64_t count, int64_t itemsize) const {
  const Location memory = scratch_buffer(*this, count, itemsize);
  if (memory.buffer != 0) fail(ErrorKind::Kernel, "this device's memory has no addresses");
  return memory.address();
}

void Context::launch_packed(const char* name, Grid grid, const void* arguments,
                            size_t bytes) const {
  if (grid.blocks < 0 || grid.blocks > INT32_MAX || grid.threads < 1 || grid.shared_bytes < 0) {
    fail(ErrorKind::Kernel, "cannot launch %s as %" PRId64 " blocks of %d threads and %d bytes",
         name, grid.blocks, grid.threads, grid.shared_bytes);
  }
  if (grid.blocks == 0) return;
  detail::throw_reported([&](const detail::Reporter& reporter) {
    services_->launch(*this, name, grid, arguments, bytes, reporter);
  });
}

void run_body(const Context& context, const Node& node) {
  detail::throw_reported(
      [&](const detail::Reporter& reporter) { node.body(context, node.words, reporter); });
}

}  // namespace anydevice
