// Softmax and normalisation of rows that are too short for a vector, or that lie side by side in
// memory. Each lane of a vector has a row of its own.
#pragma once

#include "ops/loops.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

// Does nothing and returns false if the rows are better taken one at a time.
bool run_short_rows(const RowsCall& call, const RowLoops& loops);

}  // namespace anydevice::cpu::ANYDEVICE_ISA
