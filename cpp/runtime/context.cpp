// The parts of Context that call back into Rust, or on to a back end.

#include <cinttypes>

#include "anydevice/src/bridge/mod.rs.h"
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
  run_job(*this, job, static_cast<size_t>(count));
  job.rethrow();
}

Location scratch_buffer(const Context& context, int64_t count, int64_t itemsize) {
  ErrorKind kind = ErrorKind::Kernel;
  try {
    return lend_scratch(context, count, itemsize, kind);
  } catch (const rust::Error& error) {
    fail(kind, "%s", error.what());
  }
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
  const std::string_view program(static_cast<const char*>(image_), image_bytes_);
  backend_of(device_).launch(device_.index(), {program, name, grid, stream_, arguments, bytes});
}

}  // namespace anydevice
