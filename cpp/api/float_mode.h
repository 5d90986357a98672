// A thread's rounding direction, and whether it flushes subnormals to zero.
#pragma once

#include <cfenv>
#include <cstdint>

namespace anydevice {

// <cfenv> knows nothing of flushing, and its whole environment is slow to load on x86.
#if defined(__x86_64__)
// The low bits only record which exceptions have happened.
inline uint64_t float_mode() { return __builtin_ia32_stmxcsr() & ~0x3fU; }
inline void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
inline uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
inline void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
inline uint64_t float_mode() { return std::fegetround(); }
inline void set_float_mode(uint64_t mode) { std::fesetround(static_cast<int>(mode)); }
#endif

}  // namespace anydevice
