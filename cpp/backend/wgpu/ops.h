// The kernel of each family, which adds a call's commands to a launcher's list. One that is left
// out fails the link.
#pragma once

#include "backend/wgpu/launch.h"

namespace anydevice::wgpu {

#define ANYDEVICE_FAMILY(family, fields) void compute(Launcher& launcher, const family##Call& call);
#include "ops/families.def"
#undef ANYDEVICE_FAMILY

bool is_one_dispatch(const Launcher& launcher, const LinearsCall& call);
bool is_one_dispatch(const Launcher& launcher, const CacheWriteCall& call);

}  // namespace anydevice::wgpu
