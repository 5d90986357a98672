#include "backend/cpu/host/instruction_sets.h"

#include <strings.h>

#include <atomic>
#include <string>

#include "runtime/system.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace anydevice::cpu {

// An extension defines only some of these.
#define ANYDEVICE_DECLARE(name)            \
  namespace name {                         \
  RunNodes run_nodes;                      \
  PackPanel pack_panel;                    \
  Int8Dots int8_dots(QuantizedFormat);     \
  extern const BFloat16Dots kBFloat16Dots; \
  }
ANYDEVICE_DECLARE(baseline)
ANYDEVICE_DECLARE(avx2)
ANYDEVICE_DECLARE(avx512)
ANYDEVICE_DECLARE(avxvnni)
ANYDEVICE_DECLARE(avx512vnni)
ANYDEVICE_DECLARE(avx512bf16)
ANYDEVICE_DECLARE(dotprod)
ANYDEVICE_DECLARE(i8mm)

namespace {

#ifdef __x86_64__
enum Register : uint8_t { kEax, kEbx, kEcx, kEdx };

bool has_cpuid_bit(unsigned leaf, unsigned subleaf, Register which, int bit) {
  unsigned values[4] = {};
  return __get_cpuid_count(leaf, subleaf, &values[kEax], &values[kEbx], &values[kEcx],
                           &values[kEdx]) != 0 &&
         (values[which] >> bit & 1) != 0;
}

bool has_avx2() {
  const bool f16c = has_cpuid_bit(1, 0, kEcx, 29);
  return f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

bool has_avx512() {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

[[maybe_unused]] bool has_avx_vnni() { return has_avx2() && has_cpuid_bit(7, 1, kEax, 4); }
[[maybe_unused]] bool has_avx512_vnni() { return has_avx512() && has_cpuid_bit(7, 0, kEcx, 11); }

// The instruction has twice the rate of float32's multiply-add on AMD's CPUs, but half on Intel's.
[[maybe_unused]] bool has_fast_bfloat16() {
  return has_avx512_vnni() && has_cpuid_bit(7, 1, kEax, 5) && __builtin_cpu_is("amd");
}
#endif

// Best first. build.rs leaves out the extensions that the compiler is too old for.
constexpr InstructionSet kInstructionSets[] = {
#ifdef ANYDEVICE_HAS_avx512bf16
    {"avx512bf16", has_fast_bfloat16, avx512::run_nodes, avx512::pack_panel, avx512vnni::int8_dots,
     &avx512bf16::kBFloat16Dots},
#endif
#ifdef ANYDEVICE_HAS_avx512vnni
    {"avx512vnni", has_avx512_vnni, avx512::run_nodes, avx512::pack_panel, avx512vnni::int8_dots},
#endif
#ifdef __x86_64__
    {"avx512", has_avx512, avx512::run_nodes, avx512::pack_panel, avx512::int8_dots},
#ifdef ANYDEVICE_HAS_avxvnni
    {"avxvnni", has_avx_vnni, avx2::run_nodes, avx2::pack_panel, avxvnni::int8_dots},
#endif
    {"avx2", has_avx2, avx2::run_nodes, avx2::pack_panel, avx2::int8_dots},
#endif
#ifdef ANYDEVICE_HAS_i8mm
    {"i8mm", system::has_arm_i8mm, baseline::run_nodes, baseline::pack_panel, i8mm::int8_dots},
#endif
#ifdef ANYDEVICE_HAS_dotprod
    {"dotprod", system::has_arm_dot_product, baseline::run_nodes, baseline::pack_panel,
     dotprod::int8_dots},
#endif
    {"baseline", [] { return true; }, baseline::run_nodes, baseline::pack_panel,
     baseline::int8_dots},
};

const InstructionSet& choose_instruction_set() {
  const std::string forced = system::variable("ANYDEVICE_CPU_ISA").value_or("");
  std::string usable;
  for (const InstructionSet& set : kInstructionSets) {
    if (!set.supported()) continue;
    if (forced.empty() || strcasecmp(forced.c_str(), set.name) == 0) return set;
    usable += (usable.empty() ? "" : ", ") + std::string(set.name);
  }
  fail(ErrorKind::InvalidArgument,
       "ANYDEVICE_CPU_ISA=%.40s is not an instruction set that this CPU runs; it runs %s",
       forced.c_str(), usable.c_str());
}

}  // namespace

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

Int8Dots int8_dots(QuantizedFormat format) { return instruction_set().int8_dots(format); }

const BFloat16Dots* bfloat16_dots() { return instruction_set().bfloat16_dots; }

}  // namespace anydevice::cpu
