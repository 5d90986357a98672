// The parts of Context that call back into Rust, or on to a back end.

#include <cinttypes>

#include "anydevice/src/bridge.rs.h"
#include "runtime/backend.h"

namespace anydevice {

void Job::run_task(size_t task, size_t worker) const noexcept {
  if (failed_.load(std::memory_order_relaxed)) return;
  if (float_mode() != float_mode_) set_float_mode(float_mode_);
  try {
    task_(body_, static_cast<int64_t>(task), static_cast<int>(worker));
  } catch (...) {
    if (!failed_.exchange(true)) error_ = std::current_exception();
  }
}

void Job::rethrow() const {
  if (error_) std::rethrow_exception(error_);
}

void Context::run_tasks(int64_t count, const void* body, Task task) const {
  const Job job(body, task);
  run_job(job, static_cast<size_t>(count), static_cast<size_t>(threads_));
  job.rethrow();
}

void* Context::allocate_scratch(int64_t count, int64_t itemsize) const {
  ErrorKind kind = ErrorKind::Kernel;
  try {
    return lend_scratch(*this, count, itemsize, kind);
  } catch (const rust::Error& error) {
    fail(kind, "%s", error.what());
  }
}

void Context::launch_packed(const char* name, Grid grid, const void* arguments,
                            size_t bytes) const {
  if (grid.blocks < 0 || grid.blocks > INT32_MAX || grid.threads < 1 || grid.shared_bytes < 0) {
    fail(ErrorKind::Kernel, "cannot launch %s as %" PRId64 " blocks of %d threads and %d bytes",
         name, grid.blocks, grid.threads, grid.shared_bytes);
  }
  if (grid.blocks == 0) return;
  backend_of(device_).launch(device_.index(),
                             {image_, image_bytes_, name, static_cast<unsigned>(grid.blocks),
                              static_cast<unsigned>(grid.threads),
                              static_cast<unsigned>(grid.shared_bytes), stream_, arguments, bytes});
}

}  // namespace anydevice
