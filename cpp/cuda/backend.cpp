// The CUDA back end: memory, copies, streams and launches.

#include "runtime/backend.h"

#include "cuda/blas.h"
#include "cuda/gpu.h"
#include "cuda/launch.h"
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

const Kernels kKernels = {
    copy, zero, arange, unary, binary, compare, where,     clip, reduce,           scan,
    rows, take, put,    top_k, sort,   matmul,  attention, rope, quantized_linear, dequantize};

class Cuda final : public Backend {
 public:
  void open(int index) override { Gpu::at(index); }
  const Kernels& kernels() override { return kKernels; }
  bool supports(int /*index*/, Op /*op*/, DType /*dtype*/) override { return true; }
  bool has_addresses() override { return true; }

  void enter(int index) override { Gpu::at(index).enter(); }
  void leave(int /*index*/) override { Gpu::leave(); }

  bool is_capturing(int index, void* stream) override {
    int capture = kNotCapturing;
    check(Current(index).calls.is_capturing(as_stream(stream), &capture), "query the stream");
    return capture != kNotCapturing;
  }

  std::string list_kernels(int index) override { return cuda::list_kernels(index); }

  void add_package_folder(std::string_view folder) override {
    cuda::add_package_folder(std::string(folder));
  }

  std::string describe(int index) override {
    const Current on(index);
    return on.gpu.name + ", sm_" + std::to_string(on.gpu.capability) + "; matmul by " +
           blas(index).description;
  }

  Location allocate(int index, size_t bytes, void* stream, size_t keep) override {
    const Current on(index);
    Address data = 0;
    Status status = 0;
    if (on.gpu.pool == nullptr) {
      status = on.calls.allocate(&data, bytes);
    } else {
      keep_at_most(on, keep);
      status = on.calls.allocate_in_order(&data, bytes, on.gpu.pool, as_stream(stream));
    }
    if (status == kOutOfMemory) return {};
    check(status, "allocate memory");
    return {0, data};
  }

  void release(int index, Location memory, size_t /*bytes*/, void* stream, size_t keep) override {
    const Current on(index);
    if (on.gpu.pool == nullptr) {
      check(on.calls.synchronize_stream(as_stream(stream)), "finish its work");
      check(on.calls.free(memory.offset), "free memory");
    } else {
      check(on.calls.free_in_order(memory.offset, as_stream(stream)), "free memory");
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

  void upload(int index, Location to, const void* from, size_t bytes, void* stream,
              bool wait) override {
    const Current on(index);
    check(on.calls.upload(to.offset, from, bytes, as_stream(stream)), "copy to the device");
    if (wait) check(on.calls.synchronize_stream(as_stream(stream)), "finish its work");
  }

  void download(int index, void* to, Location from, size_t bytes, void* stream) override {
    const Current on(index);
    check(on.calls.download(to, from.offset, bytes, as_stream(stream)), "copy to the host");
    check(on.calls.synchronize_stream(as_stream(stream)), "finish its work");
  }

  void wait_for_stream(int index, void* waiting, void* other) override {
    const Current on(index);
    Event event = record(on, other);
    const Status status = on.calls.wait_for_event(as_stream(waiting), event, 0);
    on.calls.destroy_event(event);
    check(status, "order two streams");
  }

  void* record_event(int index, void* stream) override { return record(Current(index), stream); }

  bool finish_event(int index, void* event) override {
    const Current on(index);
    const Status status = on.calls.query_event(static_cast<Event>(event));
    if (status == kNotReady) return false;
    check(status, "tell whether earlier work has finished");
    on.calls.destroy_event(static_cast<Event>(event));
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
    const Status status = on.calls.launch(
        on.gpu.function(launch.program.data(), launch.program.size(), launch.name),
        launch.grid.blocks, 1, 1, launch.grid.threads, 1, 1, launch.grid.shared_bytes,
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
