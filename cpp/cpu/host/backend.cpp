// The CPU back end, and its choice of instruction set. This folder is compiled once; the kernels
// above it are compiled once for each instruction set.

#include "runtime/backend.h"

#include <strings.h>

#include <atomic>
#include <cstdlib>
#include <string>

#include "cpu/host/memory.h"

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

class Cpu final : public Backend {
 public:
  void open(int /*index*/) override {}
  std::string describe(int /*index*/) override { return instruction_set().name; }
  const Kernels& kernels() override { return *instruction_set().kernels; }
  bool supports(int /*index*/, Op /*op*/, DType /*dtype*/) override { return true; }
  bool has_addresses() override { return true; }

  Location allocate(int /*index*/, size_t bytes, void* /*stream*/, size_t /*keep*/) override {
    return Location::at(allocate_on_host(bytes));
  }

  void release(int /*index*/, Location memory, size_t bytes, void* /*stream*/,
               size_t /*keep*/) override {
    free_on_host(memory.address(), bytes);
  }

  void trim(int /*index*/) override { trim_host(); }
};

}  // namespace
}  // namespace cpu

Backend& cpu_backend() {
  static cpu::Cpu backend;
  return backend;
}

}  // namespace anydevice
