#include "backend/cpu/host/memory.h"

#include <cstdint>
#include <cstdlib>
#include <new>

#include "runtime/system.h"

namespace anydevice::cpu {
namespace {

// A sanitizer must see exactly where each buffer ends.
#ifdef ANYDEVICE_SANITIZED
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

constexpr size_t kAlignment = 64;

// malloc keeps a freed block resident while any block above it in the heap is in use, and the cache
// of src/runtime/cache.rs holds some for good. So blocks of the sizes that it caches give their
// pages back before they are freed.
constexpr size_t kSmallestReturned = size_t{32} << 10;

}  // namespace

void* allocate_on_host(size_t bytes) {
  if (kSanitized) return operator new(bytes, std::align_val_t{kAlignment}, std::nothrow);
  if (bytes >= system::kHugePage) return system::map_pages(bytes);
  // aligned_alloc misses malloc's per-thread cache, which shows on small tensors. The byte before
  // the data holds its distance from the start of the block.
  auto* block = static_cast<unsigned char*>(std::malloc(bytes + kAlignment));
  if (block == nullptr) return nullptr;
  const size_t distance = kAlignment - reinterpret_cast<uintptr_t>(block) % kAlignment;
  block[distance - 1] = static_cast<unsigned char>(distance);
  return block + distance;
}

void free_on_host(void* data, size_t bytes) {
  if (kSanitized) {
    operator delete(data, std::align_val_t{kAlignment});
  } else if (bytes >= system::kHugePage) {
    system::unmap_pages(data, bytes);
  } else {
    auto* start = static_cast<unsigned char*>(data);
    if (bytes >= kSmallestReturned) system::discard_pages(start, bytes);
    std::free(start - start[-1]);
  }
}

void trim_host() { system::trim_heap(); }

}  // namespace anydevice::cpu
