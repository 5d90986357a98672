#include "queue.h"

#include <atomic>
#include <chrono>
#include <cstring>
#include <map>
#include <memory>

struct CUevent_st {
  CUcontext context;
  // Null unless it keeps the time.
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
  CUstream stream = nullptr;
  // It has happened once this much of the stream's work has finished.
  uint64_t position = 0;
  // The capture that it was recorded in, if any.
  CUgraph graph = nullptr;
};

namespace standin {
namespace {

thread_local CUcontext stack[8];
thread_local int depth = 0;
// The entry point whose next call fails.
char doomed[64];
std::atomic<int> calls{0};
std::atomic<int> host_waits{0};
std::atomic<int> live_events{0};

void run_until(CUstream stream, uint64_t position) {
  while (stream->finished < position) {
    const std::function<void()> next = std::move(stream->work.front());
    stream->work.pop_front();
    next();
    ++stream->finished;
  }
}

CUstream new_stream(CUcontext context) {
  return context->streams.emplace_back(new CUstream_st{context, {}});
}

}  // namespace

std::recursive_mutex& driver_lock() {
  static auto* lock = new std::recursive_mutex;
  return *lock;
}

CUcontext current() { return depth > 0 ? stack[depth - 1] : nullptr; }

void count_call() { ++calls; }

CUresult check_context(const char* function) {
  STANDIN_TRY(status());
  count_call();
  if (std::strcmp(function, doomed) == 0) {
    doomed[0] = '\0';
    return CUDA_ERROR_UNKNOWN;
  }
  return current() == nullptr ? complain(CUDA_ERROR_INVALID_CONTEXT, "no context is current")
                              : current()->fault;
}

CUresult complain(CUresult result, const std::string& message) {
  std::fprintf(stderr, "stand-in driver: %s\n", message.c_str());
  return result;
}

CUresult find(CUstream& stream) {
  if (stream == nullptr || stream == CU_STREAM_LEGACY) stream = current()->streams[0];
  for (CUstream own : current()->streams) {
    if (own == stream && !own->destroyed) return CUDA_SUCCESS;
  }
  return complain(CUDA_ERROR_INVALID_HANDLE, "not a live stream of the current context");
}

CUresult resolve(CUstream& stream) {
  STANDIN_TRY(find(stream));
  return stream->graph != nullptr ? spoil_capture("a use of a stream that is capturing")
                                  : CUDA_SUCCESS;
}

void finish(CUstream stream) { run_until(stream, stream->finished + stream->work.size()); }

}  // namespace standin

using namespace standin;

// For tests.
extern "C" void standin_fail_next(const char* function) {
  std::snprintf(doomed, sizeof doomed, "%s", function);
}
extern "C" int standin_calls() { return calls; }
extern "C" int standin_host_waits() { return host_waits; }
extern "C" int standin_live_events() { return live_events; }
extern "C" size_t standin_queued(CUstream stream) {
  return resolve(stream) == CUDA_SUCCESS ? stream->work.size() : SIZE_MAX;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "the stand-in driver refused";
  if (error == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH) *text = "the two drivers differ";
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  static auto* primary = new std::map<CUdevice, CUcontext>;
  const std::lock_guard lock(driver_lock());
  STANDIN_TRY(check_device(device));
  CUcontext& own = (*primary)[device];
  if (own == nullptr) new_stream(own = new CUctx_st{device, CUDA_SUCCESS, {}});
  *context = own;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  count_call();
  STANDIN_TRY(status());
  if (context == nullptr || depth == 8) return complain(CUDA_ERROR_INVALID_CONTEXT, "bad push");
  stack[depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  count_call();
  if (depth == 0) return complain(CUDA_ERROR_INVALID_CONTEXT, "no context to pop");
  *context = stack[--depth];
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  count_call();
  *context = current();
  return status();
}

CUresult cuCtxSynchronize() {
  STANDIN_ENTER();
  bool any_captures = capturing != nullptr;
  for (CUstream stream : current()->streams) {
    if (stream->graph != nullptr) any_captures = stream->graph->spoilt = true;
  }
  if (any_captures) return spoil_capture("a wait for the whole device during a capture");
  ++host_waits;
  // The newest first, which is the order least likely to hide a missing dependency.
  for (size_t i = current()->streams.size(); i-- > 0;) finish(current()->streams[i]);
  return current()->fault;
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  STANDIN_ENTER();
  *stream = new_stream(current());
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  STANDIN_ENTER();
  STANDIN_TRY(resolve(stream));
  stream->destroyed = true;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  STANDIN_ENTER();
  STANDIN_TRY(resolve(stream));
  STANDIN_TRY(check_capture_mode());
  ++host_waits;
  finish(stream);
  return current()->fault;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  STANDIN_ENTER();
  *event = new CUevent_st{current(), nullptr};
  if ((flags & CU_EVENT_DISABLE_TIMING) == 0)
    (*event)->time = std::make_shared<std::chrono::steady_clock::time_point>();
  ++live_events;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  STANDIN_ENTER();
  delete event;
  --live_events;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  STANDIN_ENTER();
  STANDIN_TRY(find(stream));
  if (event->context != current())
    return complain(CUDA_ERROR_INVALID_HANDLE, "another context's event");
  if (event->time) stream->add([time = event->time] { *time = std::chrono::steady_clock::now(); });
  *event = {current(), event->time, stream, stream->finished + stream->work.size(), stream->graph};
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  STANDIN_ENTER();
  STANDIN_TRY(check_capture_mode());
  if (event->graph != nullptr) return spoil_capture("a query of a captured event");
  const bool happened = event->stream == nullptr || event->stream->finished >= event->position;
  return happened ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
  STANDIN_ENTER();
  STANDIN_TRY(check_capture_mode());
  if (event->stream != nullptr) run_until(event->stream, event->position);
  return current()->fault;
}

// The header gives this name to a later version.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent first, CUevent second) {
  STANDIN_ENTER();
  for (CUevent event : {first, second}) {
    if (!event->time || event->stream == nullptr)
      return complain(CUDA_ERROR_INVALID_HANDLE, "the event has no time");
    STANDIN_TRY(cuEventQuery(event));
  }
  *milliseconds = std::chrono::duration<float, std::milli>(*second->time - *first->time).count();
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  STANDIN_ENTER();
  STANDIN_TRY(find(stream));
  if (event->graph != nullptr) {
    // The stream joins the capture.
    stream->graph = event->graph;
    return CUDA_SUCCESS;
  }
  if (stream->graph != nullptr) return spoil_capture("a wait for work outside the capture");
  stream->work.emplace_back(
      [as_recorded = *event] { run_until(as_recorded.stream, as_recorded.position); });
  return CUDA_SUCCESS;
}
