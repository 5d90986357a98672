// The GPU that Rust lends this back end; see src/backend/wgpu/bridge.rs.
#pragma once

#include "anydevice/src/backend/wgpu/bridge.rs.h"

namespace anydevice::wgpu {

// Calls one of that bridge's functions, and keeps the kind of its error.
template <class Function, class... Arguments>
auto ask(Function function, const Arguments&... arguments) {
  try {
    return function(arguments...);
  } catch (const rust::Error& error) {
    fail(static_cast<ErrorKind>(last_error_kind()), "%s", error.what());
  }
}

}  // namespace anydevice::wgpu
