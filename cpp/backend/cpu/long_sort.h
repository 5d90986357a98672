// Stable sorts of rows so long that all the threads share each one.
#pragma once

#include "ops/loops.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

// The shortest such row. The longest has fewer than 2^32 values.
inline constexpr int64_t kLongRow = 1 << 15;

void sort_long_rows(const SortCall& call, const RowLoops& loops);

}  // namespace anydevice::cpu::ANYDEVICE_ISA
