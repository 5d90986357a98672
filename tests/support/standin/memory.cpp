// The stand-in's device memory. It comes from the host's allocator, so ASan guards it, and is
// filled with garbage at the points in a stream where it is allocated and freed.

#include <cstring>
#include <map>
#include <utility>

#include "queue.h"

struct CUmemPoolHandle_st {
  CUdevice device;
};

namespace standin {
namespace {

constexpr int kGarbage = 0xcd;

struct Allocation {
  CUcontext context;
  size_t bytes;
  bool freed;
};

std::map<CUdeviceptr, Allocation>& allocations() {
  static auto* all = new std::map<CUdeviceptr, Allocation>;
  return *all;
}

size_t held[128];
uint64_t threshold = 0;
int trims = 0;
// For each device, whether its context has access to another's.
bool connected[128][128];
// Whether a device's pool has been opened to another.
bool pool_is_open[128];
int direct_copies = 0;

// By their first byte.
std::map<const char*, size_t>& pinned() {
  static auto* all = new std::map<const char*, size_t>;
  return *all;
}
size_t uploaded_from_pinned = 0;
size_t uploaded_from_pageable = 0;

bool is_pinned(const void* data, size_t bytes) {
  const auto* first = static_cast<const char*>(data);
  const auto after = pinned().upper_bound(first);
  return after != pinned().begin() &&
         first + bytes <= std::prev(after)->first + std::prev(after)->second;
}

void* host(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

CUresult check_range(CUdeviceptr address, size_t bytes, CUcontext context = current()) {
  if (is_device_memory(address, bytes, context)) return CUDA_SUCCESS;
  return complain(CUDA_ERROR_INVALID_VALUE, "the range is not live memory of this device");
}

void give_back(CUdeviceptr address) {
  const Allocation allocation = allocations().at(address);
  explicit_bzero(host(address), allocation.bytes);
  std::free(host(address));
  held[allocation.context->device] -= allocation.bytes;
  allocations().erase(address);
}

}  // namespace

bool is_device_memory(CUdeviceptr address, size_t bytes, CUcontext context) {
  auto after = allocations().upper_bound(address);
  if (after == allocations().begin()) return false;
  const auto& [start, allocation] = *--after;
  return allocation.context == context && !allocation.freed &&
         address + bytes <= start + allocation.bytes;
}

}  // namespace standin

using namespace standin;

// For tests.
extern "C" size_t standin_held(CUdevice device) { return held[device]; }
extern "C" int standin_trims() { return trims; }
extern "C" uint64_t standin_threshold() { return threshold; }
extern "C" int standin_direct_copies() { return direct_copies; }
extern "C" size_t standin_pinned() { return pinned().size(); }
extern "C" size_t standin_uploaded_from_pinned() { return uploaded_from_pinned; }
extern "C" size_t standin_uploaded_from_pageable() { return uploaded_from_pageable; }

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  STANDIN_ENTER();
  STANDIN_TRY(check_capture_mode());
  const Card& card = visible()[current()->device];
  if (bytes == 0) return complain(CUDA_ERROR_INVALID_VALUE, "an allocation of no bytes");
  // A full card has a megabyte left.
  const size_t capacity = card.is("full") ? 1 << 20 : card.memory;
  void* data = nullptr;
  if (bytes > capacity - held[current()->device] || posix_memalign(&data, 256, bytes) != 0) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  *address = reinterpret_cast<CUdeviceptr>(data);
  allocations()[*address] = {current(), bytes, false};
  held[current()->device] += bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  STANDIN_ENTER();
  STANDIN_TRY(check_capture_mode());
  STANDIN_TRY(check_range(address, 1));
  give_back(address);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  STANDIN_TRY(check_device(properties->location.id));
  CUmemPoolProps expected{};
  expected.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  expected.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  expected.location.id = properties->location.id;
  // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): reserved bytes must be zero too
  if (std::memcmp(&expected, properties, sizeof expected) != 0) return CUDA_ERROR_INVALID_VALUE;
  if (visible()[properties->location.id].is("poolless")) return CUDA_ERROR_NOT_SUPPORTED;
  *pool = new CUmemPoolHandle_st{properties->location.id};
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool /*pool*/, CUmemPool_attribute attribute, void* value) {
  STANDIN_ENTER();
  threshold = *static_cast<cuuint64_t*>(value);
  return attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// The pool is taken to have every allocation of the device.
CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  STANDIN_ENTER();
  *static_cast<cuuint64_t*>(value) = held[pool->device];
  return attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT ? CUDA_SUCCESS
                                                           : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemPoolTrimTo(CUmemoryPool /*pool*/, size_t /*keep*/) {
  ++trims;
  return status();
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool pool,
                                 CUstream stream) {
  STANDIN_ENTER();
  STANDIN_TRY(resolve(stream));
  if (pool->device != current()->device)
    return complain(CUDA_ERROR_INVALID_VALUE, "another device's pool");
  STANDIN_TRY(cuMemAlloc(address, bytes));
  stream->work.emplace_back([data = host(*address), bytes] { std::memset(data, kGarbage, bytes); });
  return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  STANDIN_ENTER();
  STANDIN_TRY(resolve(stream));
  STANDIN_TRY(check_capture_mode());
  STANDIN_TRY(check_range(address, 1));
  allocations().at(address).freed = true;
  stream->work.emplace_back([address] { give_back(address); });
  return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  STANDIN_TRY(check_device(device));
  STANDIN_TRY(check_device(peer));
  *can = visible()[device].is("alone") || visible()[peer].is("alone") ? 0 : 1;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc* access, size_t count) {
  STANDIN_ENTER();
  int can = 0;
  STANDIN_TRY(cuDeviceCanAccessPeer(&can, access->location.id, pool->device));
  if (can == 0 || count != 1 || access->location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
      access->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE) {
    return complain(CUDA_ERROR_INVALID_VALUE, "that device cannot be given this access");
  }
  pool_is_open[pool->device] = true;
  return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  STANDIN_ENTER();
  int can = 0;
  STANDIN_TRY(cuDeviceCanAccessPeer(&can, current()->device, peer->device));
  if (can == 0 || flags != 0 || peer == current()) {
    return complain(CUDA_ERROR_INVALID_VALUE, "that context cannot be a peer");
  }
  const bool already = std::exchange(connected[current()->device][peer->device], true);
  return already ? CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED : CUDA_SUCCESS;
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t bytes, CUstream stream) {
  STANDIN_ENTER();
  STANDIN_TRY(resolve(stream));
  STANDIN_TRY(check_range(to, bytes, to_context));
  STANDIN_TRY(check_range(from, bytes, from_context));
  direct_copies += connected[from_context->device][to_context->device] ? 1 : 0;
  // Driver 590.48 drops a copy into a pool that has been opened (JuliaGPU/CUDA.jl#3112).
  if (pool_is_open[to_context->device]) return CUDA_SUCCESS;
  stream->work.emplace_back([=] { std::memcpy(host(to), host(from), bytes); });
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** data, size_t bytes, unsigned /*flags*/) {
  STANDIN_ENTER();
  STANDIN_TRY(check_capture_mode());
  if (visible()[current()->device].is("full")) return CUDA_ERROR_OUT_OF_MEMORY;
  *data = std::malloc(bytes);
  pinned()[static_cast<char*>(*data)] = bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* data) {
  STANDIN_ENTER();
  explicit_bzero(data, pinned().at(static_cast<char*>(data)));
  pinned().erase(static_cast<char*>(data));
  std::free(data);
  return CUDA_SUCCESS;
}

// Both copies treat the host's memory as pinned, and so touch it only when their turn comes.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  STANDIN_ENTER();
  STANDIN_TRY(resolve(stream));
  STANDIN_TRY(check_range(to, bytes));
  uploaded_from_pinned += is_pinned(from, bytes) ? bytes : 0;
  uploaded_from_pageable += is_pinned(from, bytes) ? 0 : bytes;
  stream->work.emplace_back([=] { std::memcpy(host(to), from, bytes); });
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  STANDIN_ENTER();
  STANDIN_TRY(resolve(stream));
  STANDIN_TRY(check_range(from, bytes));
  stream->work.emplace_back([=] { std::memcpy(to, host(from), bytes); });
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  STANDIN_ENTER();
  STANDIN_TRY(find(stream));
  STANDIN_TRY(check_range(to, bytes));
  stream->add([=] { std::memset(host(to), value, bytes); });
  return CUDA_SUCCESS;
}
