// The CPU back end: host memory, and the choice of instruction set.

#include "runtime/backend.h"

#include <strings.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <string>

#ifdef __GLIBC__
#include <malloc.h>
#endif
#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace anydevice {
namespace cpu {

namespace baseline {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}

namespace {

struct InstructionSet {
  const char* name;
  const Kernels* kernels;
  bool (*supported)();
};

#ifdef __x86_64__
bool has_avx2() {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  return f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

bool has_avx512() {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}
#endif

// Best first.
constexpr InstructionSet kInstructionSets[] = {
#ifdef __x86_64__
    {"avx512", &avx512::kKernels, has_avx512},
    {"avx2", &avx2::kKernels, has_avx2},
#endif
    {"baseline", &baseline::kKernels, [] { return true; }},
};

const InstructionSet& choose_instruction_set() {
  const char* forced = std::getenv("ANYDEVICE_CPU_ISA");  // NOLINT(concurrency-mt-unsafe)
  std::string usable;
  for (const InstructionSet& set : kInstructionSets) {
    if (!set.supported()) continue;
    if (forced == nullptr || *forced == '\0' || strcasecmp(forced, set.name) == 0) return set;
    usable += (usable.empty() ? "" : ", ") + std::string(set.name);
  }
  fail(ErrorKind::InvalidArgument,
       "ANYDEVICE_CPU_ISA=%.40s is not an instruction set that this CPU runs; it runs %s", forced,
       usable.c_str());
}

const InstructionSet& instruction_set() {
  // Not a guarded static, whose lock a fork could leave held.
  static std::atomic<const InstructionSet*> chosen{nullptr};
  const InstructionSet* set = chosen.load(std::memory_order_relaxed);
  if (set == nullptr) {
    set = &choose_instruction_set();
    chosen.store(set, std::memory_order_relaxed);
  }
  return *set;
}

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
// of src/runtime/memory.rs holds some for good. So blocks of the sizes that it caches give their
// pages back before they are freed.
constexpr size_t kSmallestReturned = size_t{32} << 10;

void return_pages(unsigned char* data, size_t bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t head = padding(data, page);
  if (bytes >= head + page) madvise(data + head, (bytes - head) / page * page, MADV_DONTNEED);
}

class Cpu final : public Backend {
 public:
  void open(int /*index*/) override {}
  std::string describe(int /*index*/) override { return instruction_set().name; }
  const Kernels& kernels() override { return *instruction_set().kernels; }

  void* allocate(int /*index*/, size_t bytes, void* /*stream*/, size_t /*keep*/) override {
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

  void release(int /*index*/, void* data, size_t bytes, void* /*stream*/,
               size_t /*keep*/) override {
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

  void trim(int /*index*/) override {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
  }
};

}  // namespace
}  // namespace cpu

Backend& cpu_backend() {
  static cpu::Cpu backend;
  return backend;
}

}  // namespace anydevice
