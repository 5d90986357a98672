// The size of a task.
#pragma once

#include <cstdint>

namespace anydevice::cpu {

// About this many cheap elements are worth a task of their own.
inline constexpr int64_t kGrain = 32768;

}  // namespace anydevice::cpu
