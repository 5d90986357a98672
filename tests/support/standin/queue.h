// The stand-in's contexts and streams. Work stays queued until something waits for it, and then
// only what that wait depends on runs, so a missing dependency gives a wrong result.
#pragma once

#include <deque>
#include <functional>
#include <mutex>

#include "devices.h"

struct CUctx_st {
  CUdevice device;
  // A kernel's fault, which every later call repeats.
  CUresult fault = CUDA_SUCCESS;
  std::vector<CUstream> streams;
};

// The work of a capture, in the order in which it was given.
struct CUgraph_st {
  uint64_t id;
  std::vector<std::function<void()>> work;
  std::vector<CUuserObject> objects;
  bool spoilt = false;
};

// Every stream is like one made with CU_STREAM_NON_BLOCKING, as torch's are.
struct CUstream_st {
  CUcontext context;
  std::deque<std::function<void()>> work;
  uint64_t finished = 0;
  bool destroyed = false;
  // Null unless it is capturing.
  CUgraph graph = nullptr;

  void add(std::function<void()> task) {
    if (graph != nullptr) return graph->work.push_back(std::move(task));
    work.push_back(std::move(task));
  }
};

namespace standin {

std::recursive_mutex& driver_lock();
CUcontext current();
void count_call();
// Checks what every entry point needs. It also fails where a test has asked `function` to.
CUresult check_context(const char* function);

// The graph that is being captured, if any.
extern CUgraph capturing;
CUresult spoil_capture(const char* reason);

// For the calls that the real driver forbids while any thread captures a graph in global mode,
// unless the calling thread is in relaxed mode. Such a call spoils the capture.
CUresult check_capture_mode();

// Replaces a default stream's handle by the stream, which must be of the current context.
CUresult find(CUstream& stream);
// Likewise, for a call that does not belong in a graph, and spoils the stream's capture.
CUresult resolve(CUstream& stream);
void finish(CUstream stream);

// Whether the range lies in one allocation of the context that has not been freed.
bool is_device_memory(CUdeviceptr address, size_t bytes, CUcontext context = current());

// Prints why the real driver would have refused or misbehaved.
CUresult complain(CUresult result, const std::string& message);

}  // namespace standin

#define STANDIN_ENTER()                                  \
  const std::lock_guard entered(standin::driver_lock()); \
  STANDIN_TRY(standin::check_context(__func__))
