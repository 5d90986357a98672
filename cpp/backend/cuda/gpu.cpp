#include "backend/cuda/gpu.h"

#include <algorithm>

#include "anydevice/error.h"

#include "runtime/system.h"

namespace anydevice::cuda {
namespace {

// What our PTX needs; src/hardware/discover/nvidia/ reports the same.
constexpr int kOldestCapability = 75;

// One call of enter() that has not been left.
struct Frame {
  CUctx_st* context;
  // What pops the context, or null if it was current already.
  Status (*pop)(CUctx_st**);
};

// Those of this thread. An op nests three, and a deleter that it runs may start another.
struct Frames {
  static constexpr int kMost = 32;
  Frame of[kMost];
  int depth;
};
thread_local Frames frames;

// This thread's relaxed scopes, and what undoes the outermost.
struct Relaxed {
  int depth;
  int earlier_mode;
  Status (*exchange)(int*);
};
thread_local Relaxed relaxed_scopes;

void check_index(int index) {
  int count = 0;
  check(driver().device_count(&count), "count its devices");
  if (index < count) return;
  const auto mask = system::variable("CUDA_VISIBLE_DEVICES");
  const std::string source = mask ? "CUDA_VISIBLE_DEVICES=" + *mask + " leaves" : "the machine has";
  if (count == 1) fail(ErrorKind::Unavailable, "%s 1 device (cuda:0)", source.c_str());
  fail(ErrorKind::Unavailable, "%s %d devices (cuda:0 to cuda:%d)", source.c_str(), count,
       count - 1);
}

void* as_option(size_t value) {
  return reinterpret_cast<void*>(value);  // NOLINT(performance-no-int-to-ptr)
}

CUmod_st* load_module(const void* image, size_t bytes) {
  // PTX must end with a zero, and a fatbin must be aligned.
  std::string copy(static_cast<const char*>(image), bytes);
  copy.reserve(64);
  char log[512] = {};
  int options[] = {kErrorLog, kErrorLogSize};
  void* values[] = {log, as_option(sizeof log - 1)};
  CUmod_st* module = nullptr;
  const Status status = driver().load_module(&module, copy.c_str(), 2, options, values);
  const std::string details = log[0] != '\0' ? " (" + std::string(log) + ")" : "";
  check(status, ("load the PTX or fatbin" + details).c_str());
  return module;
}

}  // namespace

Gpu::Gpu(int index) {
  const Driver& calls = driver();
  check_index(index);
  check(calls.device(&device, index), "find the device");
  const auto attribute = [&](int which) {
    int value = 0;
    check(calls.attribute(&value, which, device), "describe the device");
    return value;
  };
  char text[256] = {};
  check(calls.device_name(text, sizeof text - 1, device), "name the device");
  name = text;
  capability = 10 * attribute(kCapabilityMajor) + attribute(kCapabilityMinor);
  processors = attribute(kProcessorCount);
  most_shared_bytes_ = attribute(kMostSharedMemory);
  if (capability < kOldestCapability) {
    fail(ErrorKind::Unavailable, "%s is sm_%d, and anydevice's kernels need sm_75 or later", text,
         capability);
  }
  const bool has_pools = attribute(kPoolsSupported) != 0;
  const RelaxedCapture relaxed;
  check(calls.retain_context(&context, device), "make a context");
  if (!has_pools) return;
  // A pool of our own, since the default one's settings belong to the whole process.
  const PoolProperties properties{kPinnedAllocation, 0, kDeviceLocation, device, {}};
  enter();
  const Status status = calls.create_pool(&pool, &properties);
  leave();
  check(status, "make a memory pool");
}

Gpu& Gpu::at(int index) {
  // GPUs stay open for good: tensors may be freed while the process exits.
  static std::atomic<Gpu*> open[128];
  static std::mutex opening;
  driver();
  if (open[index].load(std::memory_order_acquire) == nullptr) {
    const std::lock_guard lock(opening);
    if (open[index] == nullptr) open[index] = new Gpu(index);
  }
  return *open[index].load(std::memory_order_acquire);
}

void Gpu::enter() const {
  const Driver& calls = driver();
  if (frames.depth == Frames::kMost) fail(ErrorKind::Kernel, "CUDA ops are nested too deeply");
  CUctx_st* current = frames.depth > 0 ? frames.of[frames.depth - 1].context : nullptr;
  if (current == nullptr) check(calls.current_context(&current), "find the current context");
  if (current != context) check(calls.push_context(context), "use its context");
  frames.of[frames.depth++] = {context, current != context ? calls.pop_context : nullptr};
}

void Gpu::leave() noexcept {
  Frame& frame = frames.of[--frames.depth];
  if (frame.pop != nullptr) frame.pop(&frame.context);
}

// An exchange fails only for an unknown mode.
void RelaxedCapture::begin() {
  Relaxed& own = relaxed_scopes;
  if (own.depth == 0) {
    own = {0, kRelaxedCapture, driver().exchange_capture_mode};
    own.exchange(&own.earlier_mode);
  }
  ++own.depth;
}

void RelaxedCapture::end() noexcept {
  Relaxed& own = relaxed_scopes;
  if (--own.depth == 0) own.exchange(&own.earlier_mode);
}

// The pools stay closed to other GPUs. Once cuMemPoolSetAccess has opened one, some drivers report
// success for a copy into it and write nothing (JuliaGPU/CUDA.jl#3112).
void Gpu::connect_to(const Gpu& peer) {
  if (connected_to_[peer.device].exchange(true)) return;
  int can_connect = 0;
  // Neither status matters: torch may have connected the two already, and without a connection the
  // driver takes copies through the host.
  driver().can_access_peer(&can_connect, device, peer.device);
  if (can_connect != 0) driver().enable_peer_access(peer.context, 0);
}

void Gpu::allow_all_shared_memory(CUfunc_st* kernel) {
  const std::lock_guard lock(modules_lock_);
  if (with_all_shared_memory_.count(kernel) != 0) return;
  int static_bytes = 0;
  check(driver().function_attribute(&static_bytes, kStaticSharedMemory, kernel),
        "describe a kernel");
  check(driver().set_function_attribute(kernel, kDynamicSharedMemory,
                                        most_shared_bytes_ - static_bytes),
        "give a kernel shared memory");
  with_all_shared_memory_.insert(kernel);
}

bool Gpu::has_used(std::string_view kernel) {
  const std::lock_guard lock(modules_lock_);
  return std::any_of(modules_.begin(), modules_.end(), [&](const auto& module) {
    return module.second.functions.count(kernel) != 0;
  });
}

CUfunc_st* Gpu::function(const void* image, size_t bytes, const char* kernel) {
  std::unique_lock lock(modules_lock_);
  Module& module = modules_[{image, bytes}];
  if (const auto known = module.functions.find(kernel); known != module.functions.end()) {
    return known->second;
  }
  lock.unlock();
  CUfunc_st* found = nullptr;
  {
    const std::lock_guard loading(module.loading);
    const RelaxedCapture relaxed;
    if (module.handle == nullptr) module.handle = load_module(image, bytes);
    check(driver().find_function(&found, module.handle, kernel),
          ("find the kernel " + std::string(kernel)).c_str());
  }
  lock.lock();
  return module.functions[kernel] = found;
}

}  // namespace anydevice::cuda
