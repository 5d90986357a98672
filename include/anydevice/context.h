// What anydevice lends a kernel for one call: threads, scratch memory and a stream.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "anydevice/device.h"
#include "anydevice/error.h"

namespace anydevice {

// The shape of a launch on a GPU, in one dimension.
struct Grid {
  int64_t blocks;
  int threads;
  int shared_bytes = 0;
};

struct Location;

namespace detail {
struct Services;
}

class Context {
 public:
  Device device() const { return device_; }

  // The stream that the work must go on, as the device's driver knows it. Null on the CPU.
  void* stream() const { return stream_; }

  // The most threads that run tasks at once.
  int threads() const { return threads_; }

  // Calls body(task, worker) for every task in [0, count), and returns when all have ended.
  // `worker` is below both threads() and count, and tasks that run at the same time have different
  // ones. If tasks throw, those not yet started are dropped and one exception is rethrown here.
  template <class Body>
  void parallel_tasks(int64_t count, const Body& body) const {
    if (count <= 1 || threads_ == 1) {
      for (int64_t task = 0; task < count; ++task) body(task, 0);
      return;
    }
    run_tasks(count, &body, [](const void* erased, int64_t task, int worker) {
      (*static_cast<const Body*>(erased))(task, worker);
    });
  }

  // Calls body(begin, end) on pieces of [0, count) that are `grain` long, the last one aside. The
  // pieces don't depend on the number of threads, and a single piece runs on the calling thread.
  template <class Body>
  void parallel_for(int64_t count, int64_t grain, const Body& body) const {
    if (count <= 0) return;
    const int64_t step = grain > 0 ? grain : 1;
    parallel_tasks((count - 1) / step + 1, [&](int64_t task, int) {
      const int64_t begin = task * step;
      body(begin, count - begin > step ? begin + step : count);
    });
  }

  // Uninitialised memory on device(), aligned to 64 bytes, that lasts until this call's work is
  // done. It counts against the device's budget.
  template <class T>
  T* scratch(int64_t count) const {
    return static_cast<T*>(allocate_scratch(count, sizeof(T)));
  }

  // Starts the `extern "C"` kernel `name` of the op's PTX or fatbin on stream(), and returns at
  // once. The arguments must have exactly the types of the kernel's parameters.
  template <class... Arguments>
  void launch(const char* name, Grid grid, const Arguments&... arguments) const {
    static_assert((std::is_trivially_copyable_v<Arguments> && ...));
    alignas(16) char packed[(1 + ... + (sizeof(Arguments) + alignof(Arguments)))] = {};
    size_t bytes = 0;
    ((bytes += -bytes % alignof(Arguments),
      std::memcpy(packed + bytes, static_cast<const void*>(&arguments), sizeof(Arguments)),
      bytes += sizeof(Arguments)),
     ...);
    launch_packed(name, grid, packed, bytes);
  }

  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

 private:
  friend Location scratch_buffer(const Context& context, int64_t count, int64_t itemsize);

  using Task = void (*)(const void* body, int64_t task, int worker);
  void run_tasks(int64_t count, const void* body, Task task) const;
  void* allocate_scratch(int64_t count, int64_t itemsize) const;
  void launch_packed(const char* name, Grid grid, const void* arguments, size_t bytes) const;

  // The fields of `Context` in src/abi/context.rs.
  void* stream_;
  const detail::Services* services_;
  [[maybe_unused]] const void* call_;
  int32_t threads_;
  Device device_;
};

}  // namespace anydevice
