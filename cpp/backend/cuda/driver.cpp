#include "backend/cuda/driver.h"

#include <atomic>
#include <mutex>
#include <new>

#include "anydevice/error.h"
#include "runtime/system.h"

namespace anydevice::cuda {
namespace {

// What our PTX needs; src/hardware/discover/nvidia/ reports the same.
constexpr int kOldestVersion = 12010;

Driver loaded;
std::atomic<bool> ready{false};
std::mutex starting;
// From before the driver is loaded, unless it fails to start. Neither the driver nor the system's
// loader survives a fork during that time.
std::atomic<bool> begun{false};
std::atomic<bool> forked{false};

[[noreturn]] void fail_forked() {
  fail(ErrorKind::Unavailable,
       "CUDA was started before this process was forked, and cannot be used in it; fork earlier, "
       "or use the spawn start method");
}

void load() {
  // The driver is never unloaded, which it does not survive.
  void* library = system::open_library(system::kCudaDriver);
  if (library == nullptr) {
    fail(ErrorKind::Unavailable, "no NVIDIA driver is installed (%s did not load)",
         system::kCudaDriver);
  }
  const char* missing = nullptr;
  void* any_symbol = nullptr;
  const auto find = [&](auto& function, const char* name) {
    void* symbol = system::find_symbol(library, name);
    function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(symbol);
    if (symbol == nullptr && missing == nullptr) missing = name;
    if (any_symbol == nullptr) any_symbol = symbol;
  };
#define ANYDEVICE_FIND(ours, theirs, ...) find(loaded.ours, #theirs);
  ANYDEVICE_DRIVER_FUNCTIONS(ANYDEVICE_FIND)
  ANYDEVICE_OLDER_DRIVER_FUNCTIONS(ANYDEVICE_FIND)

  const std::string file = system::file_with(any_symbol, system::kCudaDriver);
  const Status status = loaded.version != nullptr ? loaded.version(&loaded.cuda_version) : -1;
  if (status == kStubLibrary) {
    fail(ErrorKind::Unavailable, "%s is a stub for linking, not a driver (error 34)", file.c_str());
  }
  if (status == 0 && loaded.cuda_version < kOldestVersion) {
    fail(ErrorKind::Unavailable, "the driver is for CUDA %d.%d, and anydevice's kernels need 12.1",
         loaded.cuda_version / 1000, loaded.cuda_version % 1000 / 10);
  }
  if (missing != nullptr) {
    fail(ErrorKind::Unavailable, "%s is a stub or too old: it lacks %s", file.c_str(), missing);
  }
}

void after_fork() {
  forked = begun.load();
  // The thread that held it, if any, is not in the child.
  new (&starting) std::mutex;
}

// At load time, for the reason that src/runtime/fork.rs gives.
__attribute__((constructor)) void watch_forks() { system::after_fork(after_fork); }

// The driver gives these even before it has started.
const char* text_of(Status status) {
  const char* text = nullptr;
  loaded.error_text(status, &text);
  return text != nullptr ? text : "unknown";
}

void initialise() {
  const Status status = loaded.init(0);
  // Another library started CUDA in the parent.
  if (status == kNotInitialized) fail_forked();
  if (status == kNoDevice) {
    fail(ErrorKind::Unavailable, "the driver sees no GPU; CUDA_VISIBLE_DEVICES may hide them all");
  }
  if (status != 0)
    fail(ErrorKind::Unavailable, "the NVIDIA driver failed to start: %s (error %d)",
         text_of(status), status);
}

void start() {
  const std::lock_guard lock(starting);
  if (ready) return;
  begun = true;
  try {
    load();
    initialise();
  } catch (...) {
    begun = false;
    throw;
  }
  ready = true;
}

}  // namespace

const Driver& driver() {
  if (forked.load(std::memory_order_relaxed)) fail_forked();
  if (!ready.load(std::memory_order_acquire)) start();
  return loaded;
}

void check(Status status, const char* action) {
  if (status == 0) return;
  fail(status == kOutOfMemory ? ErrorKind::OutOfMemory : ErrorKind::Kernel,
       "CUDA could not %s: %s (error %d)", action, text_of(status), status);
}

}  // namespace anydevice::cuda
