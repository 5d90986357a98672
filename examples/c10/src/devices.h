// Functions that take and give anydevice's devices, and do their work in libc10.
#pragma once

#include "anydevice/c10.h"
#include "rust/cxx.h"

namespace example {

inline rust::String name_of(anydevice::Device device) { return anydevice::to_c10(device).str(); }

inline anydevice::Device parse(rust::Str name) {
  return anydevice::from_c10(c10::Device(std::string(name)));
}

inline anydevice::Device next_of(anydevice::Device device) {
  const c10::Device theirs = anydevice::to_c10(device);
  return {theirs.type(), theirs.has_index() ? theirs.index() + 1 : 1};
}

}  // namespace example
