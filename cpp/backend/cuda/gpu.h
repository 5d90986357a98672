// One open GPU.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "backend/cuda/driver.h"
#include "backend/cuda/recycler.h"

namespace anydevice::cuda {

class Gpu {
 public:
  // Opens it on first use, in the primary context, which torch and the CUDA runtime share.
  static Gpu& at(int index);

  // Makes the GPU's context current on this thread until leave(), which restores the caller's.
  // These calls nest.
  void enter() const;
  static void leave() noexcept;

  // The kernel `name` of a PTX text or fatbin, which is loaded on first use and known by its
  // address. Meanwhile only other users of the same image wait.
  CUfunc_st* function(const void* image, size_t bytes, const char* name);

  // Unless it asks, a kernel has 48 KiB of shared memory, its static arrays included.
  void allow_all_shared_memory(CUfunc_st* kernel);

  // Whether function() has given this kernel, from any image.
  bool has_used(std::string_view kernel);

  // Makes copies to the other GPU direct, if the two are connected. This one's context is current.
  void connect_to(const Gpu& peer);

  std::string name;
  int device = 0;
  CUctx_st* context = nullptr;
  int capability = 0;  // Such as 90, for sm_90.
  int processors = 0;
  // Null where the device has no stream-ordered allocator, as under some virtual GPUs.
  Pool pool = nullptr;
  std::atomic<size_t> pool_threshold{0};
  Recycler recycler;

 private:
  explicit Gpu(int index);

  struct Module {
    std::mutex loading;
    CUmod_st* handle = nullptr;
    std::map<std::string, CUfunc_st*, std::less<>> functions;
  };

  std::atomic<bool> connected_to_[128] = {};
  // It guards the modules and their functions, but is not held while one is compiled.
  std::mutex modules_lock_;
  std::map<std::pair<const void*, size_t>, Module> modules_;
  std::set<CUfunc_st*> with_all_shared_memory_;
  int most_shared_bytes_ = 0;
};

// A scope in which a GPU's context is current.
class Entered {
 public:
  explicit Entered(int index) : gpu(Gpu::at(index)), calls(driver()) { gpu.enter(); }
  ~Entered() { Gpu::leave(); }
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;

  Gpu& gpu;
  const Driver& calls;
};

// A scope in which the thread is in relaxed capture mode. In the default mode, allocating memory,
// waiting or querying an event spoils a graph that any thread of the process is capturing.
class RelaxedCapture {
 public:
  RelaxedCapture() { begin(); }
  ~RelaxedCapture() { end(); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

  // These nest, and only the outermost calls the driver.
  static void begin();
  static void end() noexcept;
};

// Both, as everything but giving a stream work needs.
struct Current : Entered, RelaxedCapture {
  using Entered::Entered;
};

inline Address address(const void* data) { return reinterpret_cast<Address>(data); }

}  // namespace anydevice::cuda
