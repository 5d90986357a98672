// The stand-in's capture of graphs, of which one at a time may be in a mode other than relaxed.

#include <utility>

#include "queue.h"

struct CUuserObject_st {
  void* data;
  CUhostFn destroy;
};

struct CUgraphExec_st {
  CUcontext context;
  std::vector<std::function<void()>> work;
};

namespace standin {
namespace {

thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
uint64_t captures = 0;
int live_executables = 0;
size_t last_graph_size = 0;

}  // namespace

CUgraph capturing = nullptr;

CUresult spoil_capture(const char* reason) {
  if (capturing != nullptr) capturing->spoilt = true;
  return complain(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, reason);
}

CUresult check_capture_mode() {
  if (capturing == nullptr || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_SUCCESS;
  return spoil_capture("an unsafe call during a capture, outside relaxed mode");
}

}  // namespace standin

using namespace standin;

// For tests.
extern "C" size_t standin_graph_size(CUgraph graph) { return graph->work.size(); }
extern "C" int standin_live_executables() { return live_executables; }
extern "C" size_t standin_last_graph_size() { return last_graph_size; }
extern "C" CUresult standin_replay(CUgraph graph, CUstream stream) {
  STANDIN_ENTER();
  STANDIN_TRY(resolve(stream));
  for (const auto& task : graph->work) stream->add(task);
  return CUDA_SUCCESS;
}

// The real one lets go of its objects later, once the replays have finished.
CUresult cuGraphDestroy(CUgraph graph) {
  if (!graph->objects.empty()) STANDIN_TRY(cuCtxSynchronize());
  for (CUuserObject object : graph->objects) {
    object->destroy(object->data);
    delete object;
  }
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  STANDIN_ENTER();
  STANDIN_TRY(resolve(stream));
  stream->graph = new CUgraph_st{captures++, {}, {}};
  if (mode != CU_STREAM_CAPTURE_MODE_RELAXED) capturing = stream->graph;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  STANDIN_ENTER();
  *graph = stream->graph;
  if (capturing == *graph) capturing = nullptr;
  for (CUstream any : current()->streams) {
    if (any->graph == *graph) any->graph = nullptr;
  }
  return (*graph)->spoilt ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long /*flags*/) {
  STANDIN_ENTER();
  *executable = new CUgraphExec_st{current(), graph->work};
  ++live_executables;
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  STANDIN_ENTER();
  STANDIN_TRY(resolve(stream));
  if (executable->context != current())
    return complain(CUDA_ERROR_INVALID_VALUE, "another context's graph");
  for (const auto& task : executable->work) stream->add(task);
  last_graph_size = executable->work.size();
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  STANDIN_ENTER();
  delete executable;
  --live_executables;
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  count_call();
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* capture,
                                              cuuint64_t* id, CUgraph* graph,
                                              const CUgraphNode** /*last*/, size_t* /*count*/) {
  STANDIN_ENTER();
  STANDIN_TRY(find(stream));
  const bool active = stream->graph != nullptr;
  *capture = active ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  if (active && id != nullptr) *id = stream->graph->id;
  if (active && graph != nullptr) *graph = stream->graph;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* capture) {
  return cuStreamGetCaptureInfo_v2(stream, capture, nullptr, nullptr, nullptr, nullptr);
}

CUresult cuUserObjectCreate(CUuserObject* object, void* data, CUhostFn destroy, unsigned references,
                            unsigned flags) {
  STANDIN_ENTER();
  if (references != 1 || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
    return CUDA_ERROR_INVALID_VALUE;
  *object = new CUuserObject_st{data, destroy};
  return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count,
                                 unsigned flags) {
  STANDIN_ENTER();
  if (count != 1 || flags != CU_GRAPH_USER_OBJECT_MOVE) return CUDA_ERROR_INVALID_VALUE;
  graph->objects.push_back(object);
  return CUDA_SUCCESS;
}
