#include "cpu/host/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace anydevice::cpu {
namespace {

// A sanitizer must see exactly where each buffer ends.
#ifdef ANYDEVICE_SANITIZED
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

constexpr size_t kAlignment = 64;
constexpr size_t kHugePage = size_t{2} << 20;

// Bytes from `address` up to the next multiple of `alignment`.
size_t padding(const void* address, size_t alignment) {
  return -reinterpret_cast<uintptr_t>(address) % alignment;
}

size_t mapped_size(size_t bytes) { return bytes + -bytes % kHugePage; }

// Huge pages take a 512th of the faults, and need an aligned range.
void* map_pages(size_t bytes) {
  const size_t size = mapped_size(bytes);
  void* mapping =
      mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const size_t head = padding(mapping, kHugePage);
  char* data = static_cast<char*>(mapping) + head;
  if (head != 0) munmap(mapping, head);
  munmap(data + size, kHugePage - head);
#ifdef MADV_HUGEPAGE
  madvise(data, bytes - bytes % kHugePage, MADV_HUGEPAGE);
#endif
  return data;
}

// malloc keeps a freed block resident while any block above it in the heap is in use, and the cache
// of src/runtime/cache.rs holds some for good. So blocks of the sizes that it caches give their
// pages back before they are freed.
constexpr size_t kSmallestReturned = size_t{32} << 10;

void return_pages(unsigned char* data, size_t bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t head = padding(data, page);
  if (bytes >= head + page) madvise(data + head, (bytes - head) / page * page, MADV_DONTNEED);
}

}  // namespace

void* allocate_on_host(size_t bytes) {
  if (void* exact = nullptr; kSanitized) {
    return posix_memalign(&exact, kAlignment, bytes) == 0 ? exact : nullptr;
  }
  if (bytes >= kHugePage) return map_pages(bytes);
  // aligned_alloc misses malloc's per-thread cache, which shows on small tensors. The byte before
  // the data holds its distance from the start of the block.
  auto* block = static_cast<unsigned char*>(std::malloc(bytes + kAlignment));
  if (block == nullptr) return nullptr;
  const size_t distance = padding(block + 1, kAlignment) + 1;
  block[distance - 1] = static_cast<unsigned char>(distance);
  return block + distance;
}

void free_on_host(void* data, size_t bytes) {
  if (kSanitized) {
    std::free(data);
  } else if (bytes >= kHugePage) {
    munmap(data, mapped_size(bytes));
  } else {
    auto* start = static_cast<unsigned char*>(data);
    if (bytes >= kSmallestReturned) return_pages(start, bytes);
    std::free(start - start[-1]);
  }
}

void trim_host() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace anydevice::cpu
