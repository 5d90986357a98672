// One open GPU.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>

#include "cuda/driver.h"

namespace anydevice::cuda {

class Gpu {
 public:
  // Opens it on first use, in the primary context, which torch and the CUDA runtime share.
  static Gpu& at(int index);

  // Makes the GPU's context current on this thread until leave(), which restores the caller's.
  // These calls nest.
  //
  // Meanwhile the thread is in relaxed capture mode. In the default mode, allocating memory or
  // querying an event spoils a graph that any thread of the process is capturing.
  void enter() const;
  static void leave() noexcept;

  // The kernel `name` of a PTX text or fatbin, which is loaded on first use and known by its
  // address.
  CUfunc_st* function(const void* image, size_t bytes, const char* name);

  // Whether function() has given this kernel, from any image.
  bool has_used(std::string_view kernel);

  std::string name;
  int capability = 0;  // Such as 90, for sm_90.
  int processors = 0;
  // Null where the device has no stream-ordered allocator, as under some virtual GPUs.
  Pool pool = nullptr;
  std::atomic<size_t> pool_threshold{0};

 private:
  explicit Gpu(int index);

  struct Module {
    CUmod_st* handle = nullptr;
    std::map<std::string, CUfunc_st*, std::less<>> functions;
  };

  CUctx_st* context_ = nullptr;
  std::mutex modules_lock_;
  std::map<std::pair<const void*, size_t>, Module> modules_;
};

// A scope in which a GPU's context is current.
class Current {
 public:
  explicit Current(int index) : gpu(Gpu::at(index)), calls(driver()) { gpu.enter(); }
  ~Current() { Gpu::leave(); }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;

  Gpu& gpu;
  const Driver& calls;
};

inline Address address(const void* data) { return reinterpret_cast<Address>(data); }

}  // namespace anydevice::cuda
