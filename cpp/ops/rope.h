// One call of rope, for the kernels of every back end.
#pragma once

#include "ops/loop.h"

namespace anydevice {

// Operand 1 is x, which has four axes and only the features that are turned. Operand 2 is int64
// positions, which broadcast to (batch, length), and operand 3 is contiguous float32 frequencies.
struct RopePlan {
  // From the first feature of a pair to the second.
  Loop::Level partner;
  Loop::Level pairs;
  Loop::Level heads;
  Loop positions;
};

}  // namespace anydevice
