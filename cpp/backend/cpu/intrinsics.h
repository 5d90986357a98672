// The system's headers that the CPU's kernels use. build.rs precompiles a copy of this file, so it
// has a guard in place of `#pragma once`, and includes none of ours.
#ifndef ANYDEVICE_CPU_INTRINSICS_H
#define ANYDEVICE_CPU_INTRINSICS_H

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__x86_64__)
// SSE2 alone, since immintrin.h adds a second to each file's build.
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#endif
