// The CUDA back end: memory, copies, streams and launches.

#include "runtime/backend.h"

#include "backend/cuda/blas.h"
#include "backend/cuda/gpu.h"
#include "backend/cuda/launch.h"
#include "backend/cuda/ops.h"

namespace anydevice {
namespace cuda {
namespace {

Stream as_stream(void* stream) { return static_cast<Stream>(stream); }

Event record(const Entered& on, void* stream, unsigned flags = kEventWithoutTiming) {
  Event event = nullptr;
  check(on.calls.create_event(&event, flags), "make an event");
  const Status status = on.calls.record_event(event, as_stream(stream));
  if (status != 0) on.calls.destroy_event(event);
  check(status, "record an event");
  return event;
}

// `waiting` is a stream of the first GPU, and `other` one of the GPU `other_index`.
void order(int index, void* waiting, int other_index, void* other) {
  Event event = record(Entered(other_index), other);
  const Entered on(index);
  const Status status = on.calls.wait_for_event(as_stream(waiting), event, 0);
  on.calls.destroy_event(event);
  check(status, "order two streams");
}

void free_after(const Current& on, Address data, Stream stream) {
  if (on.gpu.pool != nullptr) return check(on.calls.free_in_order(data, stream), "free memory");
  check(on.calls.synchronize_stream(stream), "finish its work");
  check(on.calls.free(data), "free memory");
}

// The pool gives back what it holds beyond this whenever the device is synchronised.
void keep_at_most(const Current& on, size_t bytes) {
  if (on.gpu.pool_threshold.exchange(bytes) == bytes) return;
  unsigned long long threshold = bytes;
  check(on.calls.set_pool_attribute(on.gpu.pool, kReleaseThreshold, &threshold), "limit its pool");
}

class Cuda final : public NativeBackend {
 public:
  void open(int index) override { Gpu::at(index); }

  void run(const Context& context, Nodes nodes) override {
    const Entered on(context.device().index());
    for (const Node& node : nodes) visit(context, node, [](const auto& call) { compute(call); });
  }

  bool fuses(const Context& /*context*/, const Node& /*node*/) override { return true; }

  bool has_addresses() override { return true; }

  uint64_t capture_of(int index, void* stream) override {
    int state = kNotCapturing;
    uint64_t id = 0;
    check(Entered(index).calls.describe_capture(as_stream(stream), &state, &id, nullptr, nullptr,
                                                nullptr),
          "query the stream");
    return state == kNotCapturing ? 0 : id + 1;
  }

  void watch_graph(int index, void* stream, uint8_t* gone) override {
    const Current on(index);
    int state = kNotCapturing;
    // Memory is prepared on the default stream, which such a capture forbids anyone to use.
    if (on.calls.is_capturing(nullptr, &state) == kImplicitlyCaptured) {
      fail(ErrorKind::InvalidArgument, "ops can be captured only on a non-blocking stream");
    }
    CUgraph_st* graph = nullptr;
    check(on.calls.describe_capture(as_stream(stream), &state, nullptr, &graph, nullptr, nullptr),
          "query the stream");
    const auto notify = [](void* flag) {
      __atomic_store_n(static_cast<uint8_t*>(flag), 1, __ATOMIC_RELEASE);
    };
    CUuserObject_st* object = nullptr;
    check(on.calls.create_user_object(&object, gone, notify, 1, kUnorderedDestructor),
          "tie memory to the graph");
    check(on.calls.give_to_graph(graph, object, 1, kMoveReference), "tie memory to the graph");
  }

  void enter(int index) override {
    Gpu::at(index).enter();
    RelaxedCapture::begin();
  }

  void leave() noexcept override {
    RelaxedCapture::end();
    Gpu::leave();
  }

  // In relaxed mode, the capture lets any thread allocate, query and wait for another stream.
  void* begin_keeping(int index) override {
    const Current on(index);
    Stream stream = nullptr;
    check(on.calls.create_stream(&stream, kNonBlockingStream), "make a stream");
    const Status status = on.calls.begin_capture(stream, kRelaxedCapture);
    if (status != 0) on.calls.destroy_stream(stream);
    check(status, "begin a graph");
    return stream;
  }

  void* end_keeping(int index, void* stream) override {
    const Current on(index);
    CUgraph_st* graph = nullptr;
    CUgraphExec_st* executable = nullptr;
    Status status = on.calls.end_capture(as_stream(stream), &graph);
    on.calls.destroy_stream(as_stream(stream));
    check(status, "finish a graph");
    status = on.calls.instantiate_graph(&executable, graph, 0);
    on.calls.destroy_graph(graph);
    check(status, "prepare a graph");
    return executable;
  }

  void run_kept(int index, void* kept, void* stream) override {
    check(Entered(index).calls.launch_graph(static_cast<CUgraphExec_st*>(kept), as_stream(stream)),
          "launch a graph");
  }

  void drop_kept(int index, void* kept) override {
    check(Current(index).calls.destroy_executable(static_cast<CUgraphExec_st*>(kept)),
          "free a graph");
  }

  void* mark_time(int index, void* stream) override { return record(Entered(index), stream, 0); }

  double seconds_between(int index, void* first, void* second) override {
    const Current on(index);
    for (void* mark : {first, second})
      check(on.calls.synchronize_event(static_cast<Event>(mark)), "finish its work");
    float milliseconds = 0;
    check(
        on.calls.elapsed_time(&milliseconds, static_cast<Event>(first), static_cast<Event>(second)),
        "read its clock");
    return milliseconds / 1e3;
  }

  void drop_mark(int index, void* mark) override {
    Current(index).calls.destroy_event(static_cast<Event>(mark));
  }

  size_t reserved(int index) override {
    const Current on(index);
    unsigned long long bytes = 0;
    if (on.gpu.pool != nullptr)
      check(on.calls.pool_attribute(on.gpu.pool, kReservedMemory, &bytes), "describe its pool");
    return bytes;
  }

  std::string list_kernels(int index) override { return cuda::list_kernels(index); }

  void add_package_folder(std::string_view folder) override {
    cuda::add_package_folder(std::string(folder));
  }

  std::string describe(int index) override {
    const Current on(index);
    return on.gpu.name + ", sm_" + std::to_string(on.gpu.capability) + "; matmul by " +
           blas(index, true).description;
  }

  Location allocate(int index, size_t bytes, void* stream, size_t keep) override {
    Address data = Gpu::at(index).recycler.take(as_stream(stream), bytes);
    if (data != 0) return {0, data};
    const Current on(index);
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

  void release(int index, Location memory, size_t bytes, void* stream, size_t keep) override {
    // Under a small budget, even the recycler's few megabytes would count.
    constexpr size_t kRoomy = 1 << 30;
    const Address unwanted =
        keep < kRoomy ? memory.offset
                      : Gpu::at(index).recycler.keep(as_stream(stream), {memory.offset, bytes});
    if (unwanted == 0) return;
    const Current on(index);
    free_after(on, unwanted, as_stream(stream));
    if (on.gpu.pool != nullptr) keep_at_most(on, keep);
  }

  void synchronize(int index) override {
    check(Current(index).calls.synchronize_context(), "finish its work");
  }

  void synchronize_stream(int index, void* stream) override {
    check(Current(index).calls.synchronize_stream(as_stream(stream)), "finish its work");
  }

  void trim(int index) override {
    const Current on(index);
    // Their streams may be gone or capturing, so they are freed on the default one, after a wait.
    const Recycler::Blocks recycled = on.gpu.recycler.take_all();
    synchronize(index);
    for (const auto& [stream, blocks] : recycled) {
      for (const Recycler::Block& block : blocks) free_after(on, block.data, nullptr);
    }
    synchronize_stream(index, nullptr);
    if (on.gpu.pool != nullptr) check(on.calls.trim_pool(on.gpu.pool, 0), "trim its pool");
  }

  void* allocate_pinned(int index, size_t bytes) override {
    void* memory = nullptr;
    const Status status = Current(index).calls.allocate_pinned(&memory, bytes, 0);
    if (status == kOutOfMemory) return nullptr;
    check(status, "pin host memory");
    return memory;
  }

  void release_pinned(int index, void* memory) override {
    check(Current(index).calls.free_pinned(memory), "free pinned memory");
  }

  bool copies_to_peers() override { return true; }

  void copy_to_peer(int index, Location from, int peer, Location to, size_t bytes,
                    void* stream) override {
    const Current on(index);
    const Gpu& other = Gpu::at(peer);
    on.gpu.connect_to(other);
    order(index, stream, peer, nullptr);
    check(on.calls.copy_to_peer(to.offset, other.context, from.offset, on.gpu.context, bytes,
                                as_stream(stream)),
          "copy to the other GPU");
    synchronize_stream(index, stream);
  }

  void upload(int index, Location to, const void* from, size_t bytes, void* stream,
              bool wait) override {
    const Current on(index);
    if (!wait && upload_by_launches(index, to.address(), from, bytes, stream)) return;
    check(on.calls.upload(to.offset, from, bytes, as_stream(stream)), "copy to the device");
    if (wait) check(on.calls.synchronize_stream(as_stream(stream)), "finish its work");
  }

  void download(int index, void* to, Location from, size_t bytes, void* stream) override {
    const Current on(index);
    check(on.calls.download(to, from.offset, bytes, as_stream(stream)), "copy to the host");
    check(on.calls.synchronize_stream(as_stream(stream)), "finish its work");
  }

  void wait_for_stream(int index, void* waiting, void* other) override {
    const Entered on(index);
    order(index, waiting, index, other);
  }

  void* record_event(int index, void* stream) override { return record(Entered(index), stream); }

  bool finish_event(int index, void* event) override {
    const Current on(index);
    const Status status = on.calls.query_event(static_cast<Event>(event));
    if (status == kNotReady) return false;
    check(status, "tell whether earlier work has finished");
    on.calls.destroy_event(static_cast<Event>(event));
    return true;
  }

  void launch(int index, const Launch& launch) override {
    const Entered on(index);
    size_t bytes = launch.argument_bytes;
    // NOLINTBEGIN(performance-no-int-to-ptr): the driver's markers
    void* arguments[] = {reinterpret_cast<void*>(kArgumentBuffer),
                         const_cast<void*>(launch.arguments),
                         reinterpret_cast<void*>(kArgumentBufferSize), &bytes, nullptr};
    // NOLINTEND(performance-no-int-to-ptr)
    CUfunc_st* function =
        on.gpu.function(launch.program.data(), launch.program.size(), launch.name);
    if (launch.grid.shared_bytes > 0) on.gpu.allow_all_shared_memory(function);
    const Status status = on.calls.launch(function, launch.grid.blocks, 1, 1, launch.grid.threads,
                                          1, 1, launch.grid.shared_bytes, as_stream(launch.stream),
                                          nullptr, bytes > 0 ? arguments : nullptr);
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
