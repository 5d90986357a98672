// The parts of the public headers that serve custom ops.

#include "anydevice/dispatch.h"
#include "anydevice/src/bridge/mod.rs.h"

namespace anydevice {

void detail::fail_dispatch(DType dtype) {
  fail(ErrorKind::Kernel, "its body has no code for %s, which its check accepted",
       dtype_name(static_cast<uint8_t>(dtype)).c_str());
}

}  // namespace anydevice
