// The kernel for a window that makes each output plane from one input plane.
#pragma once

#include "ops/window.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

void fold_planes(const Planewise& call);

}  // namespace anydevice::cpu::ANYDEVICE_ISA
