// The CUDA back end: memory, copies, streams and launches.

#include "runtime/backend.h"

#include "cuda/blas.h"
#include "cuda/gpu.h"
#include "cuda/ops.h"

namespace anydevice {
namespace cuda {
namespace {

Stream as_stream(void* stream) { return static_cast<Stream>(stream); }

Event record(const Current& on, void* stream) {
  Event event = nullptr;
  check(on.calls.create_event(&event, kEventWithoutTiming), "make an event");
  const Status status = on.calls.record_event(event, as_stream(stream));
  if (status != 0) on.calls.destroy_event(event);
  check(status, "record an event");
  return event;
}

// The pool gives back what it holds beyond this whenever the device is synchronised.
void keep_at_most(const Current& on, size_t bytes) {
  if (on.gpu.pool_threshold.exchange(bytes) == bytes) return;
  unsigned long long threshold = bytes;
  check(on.calls.set_pool_attribute(on.gpu.pool, kReleaseThreshold, &threshold), "limit its pool");
}

class Cuda final : public Backend {
 public:
  void open(int index) override { Gpu::at(index); }
  const Kernels& kernels() override { return kKernels; }

  void enter(int index) override { Gpu::at(index).enter(); }
  void leave(int /*index*/) override { Gpu::leave(); }

  bool is_capturing(int index, void* stream) override {
    int capture = kNotCapturing;
    check(Current(index).calls.is_capturing(as_stream(stream), &capture), "query the stream");
    return capture != kNotCapturing;
  }

  bool has_launched(int index, std::string_view kernel) override {
    return Gpu::at(index).has_used(kernel);
  }

  std::string describe(int index) override {
    const Current on(index);
    return on.gpu.name + ", sm_" + std::to_string(on.gpu.capability) + "; matmul by " +
           blas(index).description;
  }

  void* allocate(int index, size_t bytes, void* stream, size_t keep) override {
    const Current on(index);
    Address data = 0;
    Status status = 0;
    if (on.gpu.pool == nullptr) {
      status = on.calls.allocate(&data, bytes);
    } else {
      keep_at_most(on, keep);
      status = on.calls.allocate_in_order(&data, bytes, on.gpu.pool, as_stream(stream));
    }
    if (status == kOutOfMemory) return nullptr;
    check(status, "allocate memory");
    return reinterpret_cast<void*>(data);  // NOLINT(performance-no-int-to-ptr)
  }

  void release(int index, void* data, size_t /*bytes*/, void* stream, size_t keep) override {
    const Current on(index);
    if (on.gpu.pool == nullptr) {
      check(on.calls.synchronize_stream(as_stream(stream)), "finish its work");
      check(on.calls.free(address(data)), "free memory");
    } else {
      check(on.calls.free_in_order(address(data), as_stream(stream)), "free memory");
      keep_at_most(on, keep);
    }
  }

  void synchronize(int index) override {
    check(Current(index).calls.synchronize_context(), "finish its work");
  }

  void trim(int index) override {
    const Current on(index);
    if (on.gpu.pool != nullptr) check(on.calls.trim_pool(on.gpu.pool, 0), "trim its pool");
  }

  void transfer(int index, void* to, const void* from, size_t bytes, bool upload,
                void* stream) override {
    const Current on(index);
    check(upload ? on.calls.upload(address(to), from, bytes, as_stream(stream))
                 : on.calls.download(to, address(from), bytes, as_stream(stream)),
          "copy between the host and the device");
    check(on.calls.synchronize_stream(as_stream(stream)), "finish its work");
  }

  void order(int index, void* earlier, void* later) override {
    const Current on(index);
    Event event = record(on, earlier);
    const Status status = on.calls.wait_for_event(as_stream(later), event, 0);
    on.calls.destroy_event(event);
    check(status, "order two streams");
  }

  void* mark(int index, void* stream) override { return record(Current(index), stream); }

  bool retire(int index, void* mark) override {
    const Current on(index);
    const Status status = on.calls.query_event(static_cast<Event>(mark));
    if (status == kNotReady) return false;
    check(status, "tell whether earlier work has finished");
    on.calls.destroy_event(static_cast<Event>(mark));
    return true;
  }

  void launch(int index, const Launch& launch) override {
    const Current on(index);
    size_t bytes = launch.argument_bytes;
    // NOLINTBEGIN(performance-no-int-to-ptr): the driver's markers
    void* arguments[] = {reinterpret_cast<void*>(kArgumentBuffer),
                         const_cast<void*>(launch.arguments),
                         reinterpret_cast<void*>(kArgumentBufferSize), &bytes, nullptr};
    // NOLINTEND(performance-no-int-to-ptr)
    const Status status =
        on.calls.launch(on.gpu.function(launch.image, launch.image_bytes, launch.name),
                        launch.blocks, 1, 1, launch.threads, 1, 1, launch.shared_bytes,
                        as_stream(launch.stream), nullptr, bytes > 0 ? arguments : nullptr);
    if (status != 0) check(status, ("launch " + std::string(launch.name)).c_str());
  }
};

}  // namespace
}  // namespace cuda

Backend& cuda_backend() {
  static cuda::Cuda backend;
  return backend;
}

}  // namespace anydevice
