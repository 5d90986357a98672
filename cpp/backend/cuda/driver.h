// The part of the CUDA driver's API that we call, opened at run time. cuda.h may not be
// redistributed, so these are our own declarations; tests/cpp/declarations.cpp checks them.
#pragma once

#include <cstddef>
#include <cstdint>

// The handles are the driver's own opaque types.
struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUgraph_st;
struct CUgraphExec_st;
struct CUgraphNode_st;
struct CUmemPoolHandle_st;
struct CUmod_st;
struct CUstream_st;
struct CUuserObject_st;

namespace anydevice::cuda {

using Status = int;
using Address = unsigned long long;
using Stream = CUstream_st*;
using Event = CUevent_st*;
using Pool = CUmemPoolHandle_st*;

// Ours, then the driver's name for it.
#define ANYDEVICE_DRIVER_CONSTANTS(X)                                             \
  X(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2)                                    \
  X(kNotInitialized, CUDA_ERROR_NOT_INITIALIZED, 3)                               \
  X(kStubLibrary, CUDA_ERROR_STUB_LIBRARY, 34)                                    \
  X(kNoDevice, CUDA_ERROR_NO_DEVICE, 100)                                         \
  X(kNotReady, CUDA_ERROR_NOT_READY, 600)                                         \
  X(kImplicitlyCaptured, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)                 \
  X(kProcessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                \
  X(kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)           \
  X(kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)           \
  X(kPoolsSupported, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 115)             \
  X(kMostSharedMemory, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
  X(kStaticSharedMemory, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1)                  \
  X(kDynamicSharedMemory, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)     \
  X(kReleaseThreshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)                      \
  X(kReservedMemory, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, 5)                     \
  X(kNonBlockingStream, CU_STREAM_NON_BLOCKING, 1)                                \
  X(kPinnedAllocation, CU_MEM_ALLOCATION_TYPE_PINNED, 1)                          \
  X(kDeviceLocation, CU_MEM_LOCATION_TYPE_DEVICE, 1)                              \
  X(kEventWithoutTiming, CU_EVENT_DISABLE_TIMING, 2)                              \
  X(kNotCapturing, CU_STREAM_CAPTURE_STATUS_NONE, 0)                              \
  X(kRelaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                           \
  X(kUnorderedDestructor, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, 1)                   \
  X(kMoveReference, CU_GRAPH_USER_OBJECT_MOVE, 1)                                 \
  X(kErrorLog, CU_JIT_ERROR_LOG_BUFFER, 5)                                        \
  X(kErrorLogSize, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                         \
  X(kArgumentBuffer, CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, 1)                    \
  X(kArgumentBufferSize, CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, 2)

#define ANYDEVICE_DECLARE_CONSTANT(ours, theirs, value) inline constexpr int ours = value;
ANYDEVICE_DRIVER_CONSTANTS(ANYDEVICE_DECLARE_CONSTANT)

// CUmemPoolProps.
struct PoolProperties {
  int allocation_type;
  int handle_types;
  int location_type;
  int location_id;
  void* reserved[9];
};

// Ours, the exported symbol, then the parameters. Each returns a Status.
#define ANYDEVICE_DRIVER_FUNCTIONS(X)                                                            \
  X(init, cuInit, unsigned)                                                                      \
  X(version, cuDriverGetVersion, int*)                                                           \
  X(error_text, cuGetErrorString, Status, const char**)                                          \
  X(device_count, cuDeviceGetCount, int*)                                                        \
  X(device, cuDeviceGet, int*, int)                                                              \
  X(device_name, cuDeviceGetName, char*, int, int)                                               \
  X(attribute, cuDeviceGetAttribute, int*, int, int)                                             \
  X(retain_context, cuDevicePrimaryCtxRetain, CUctx_st**, int)                                   \
  X(current_context, cuCtxGetCurrent, CUctx_st**)                                                \
  X(push_context, cuCtxPushCurrent_v2, CUctx_st*)                                                \
  X(pop_context, cuCtxPopCurrent_v2, CUctx_st**)                                                 \
  X(synchronize_context, cuCtxSynchronize, void)                                                 \
  X(synchronize_stream, cuStreamSynchronize, Stream)                                             \
  X(is_capturing, cuStreamIsCapturing, Stream, int*)                                             \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, int*)                              \
  X(create_user_object, cuUserObjectCreate, CUuserObject_st**, void*, void (*)(void*), unsigned, \
    unsigned)                                                                                    \
  X(give_to_graph, cuGraphRetainUserObject, CUgraph_st*, CUuserObject_st*, unsigned, unsigned)   \
  X(create_stream, cuStreamCreate, Stream*, unsigned)                                            \
  X(destroy_stream, cuStreamDestroy_v2, Stream)                                                  \
  X(begin_capture, cuStreamBeginCapture_v2, Stream, int)                                         \
  X(end_capture, cuStreamEndCapture, Stream, CUgraph_st**)                                       \
  X(instantiate_graph, cuGraphInstantiateWithFlags, CUgraphExec_st**, CUgraph_st*,               \
    unsigned long long)                                                                          \
  X(destroy_graph, cuGraphDestroy, CUgraph_st*)                                                  \
  X(launch_graph, cuGraphLaunch, CUgraphExec_st*, Stream)                                        \
  X(destroy_executable, cuGraphExecDestroy, CUgraphExec_st*)                                     \
  X(can_access_peer, cuDeviceCanAccessPeer, int*, int, int)                                      \
  X(enable_peer_access, cuCtxEnablePeerAccess, CUctx_st*, unsigned)                              \
  X(create_pool, cuMemPoolCreate, Pool*, const PoolProperties*)                                  \
  X(set_pool_attribute, cuMemPoolSetAttribute, Pool, int, void*)                                 \
  X(pool_attribute, cuMemPoolGetAttribute, Pool, int, void*)                                     \
  X(trim_pool, cuMemPoolTrimTo, Pool, size_t)                                                    \
  X(allocate_in_order, cuMemAllocFromPoolAsync, Address*, size_t, Pool, Stream)                  \
  X(free_in_order, cuMemFreeAsync, Address, Stream)                                              \
  X(allocate, cuMemAlloc_v2, Address*, size_t)                                                   \
  X(free, cuMemFree_v2, Address)                                                                 \
  X(allocate_pinned, cuMemHostAlloc, void**, size_t, unsigned)                                   \
  X(free_pinned, cuMemFreeHost, void*)                                                           \
  X(copy_to_peer, cuMemcpyPeerAsync, Address, CUctx_st*, Address, CUctx_st*, size_t, Stream)     \
  X(upload, cuMemcpyHtoDAsync_v2, Address, const void*, size_t, Stream)                          \
  X(download, cuMemcpyDtoHAsync_v2, void*, Address, size_t, Stream)                              \
  X(fill, cuMemsetD8Async, Address, unsigned char, size_t, Stream)                               \
  X(create_event, cuEventCreate, Event*, unsigned)                                               \
  X(record_event, cuEventRecord, Event, Stream)                                                  \
  X(query_event, cuEventQuery, Event)                                                            \
  X(synchronize_event, cuEventSynchronize, Event)                                                \
  X(destroy_event, cuEventDestroy_v2, Event)                                                     \
  X(wait_for_event, cuStreamWaitEvent, Stream, Event, unsigned)                                  \
  X(load_module, cuModuleLoadDataEx, CUmod_st**, const void*, unsigned, int*, void**)            \
  X(find_function, cuModuleGetFunction, CUfunc_st**, CUmod_st*, const char*)                     \
  X(function_attribute, cuFuncGetAttribute, int*, int, CUfunc_st*)                               \
  X(set_function_attribute, cuFuncSetAttribute, CUfunc_st*, int, int)                            \
  X(launch, cuLaunchKernel, CUfunc_st*, unsigned, unsigned, unsigned, unsigned, unsigned,        \
    unsigned, unsigned, Stream, void**, void**)

// These entry points have newer versions, which a driver for CUDA 12.1 lacks.
#define ANYDEVICE_OLDER_DRIVER_FUNCTIONS(X)                                             \
  X(describe_capture, cuStreamGetCaptureInfo_v2, Stream, int*, uint64_t*, CUgraph_st**, \
    CUgraphNode_st* const**, size_t*)                                                   \
  X(elapsed_time, cuEventElapsedTime, float*, Event, Event)

// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator
#define ANYDEVICE_DECLARE_FUNCTION(ours, theirs, ...) Status (*ours)(__VA_ARGS__);
struct Driver {
  ANYDEVICE_DRIVER_FUNCTIONS(ANYDEVICE_DECLARE_FUNCTION)
  ANYDEVICE_OLDER_DRIVER_FUNCTIONS(ANYDEVICE_DECLARE_FUNCTION)
  // 1000 times the major version of CUDA that it supports, plus 10 times the minor.
  int cuda_version;
};

// Loads and starts the driver on first use. Fails if it is absent, a stub or too old, or if this
// process was forked after it started.
const Driver& driver();

// Fails with the driver's words for `status`, unless that is success.
void check(Status status, const char* action);

}  // namespace anydevice::cuda
