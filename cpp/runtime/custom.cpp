// The parts of the public headers that serve custom ops.

#include "anydevice/body.h"
#include "anydevice/dispatch.h"
#include "anydevice/src/bridge/mod.rs.h"

namespace anydevice {

void run_body(const Context& context, size_t function, rust::Slice<const uint64_t> words) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  reinterpret_cast<detail::BodyFunction>(function)(context, words.data());
}

void detail::fail_dispatch(DType dtype) {
  fail(ErrorKind::Kernel, "its body has no code for %s, which its check accepted",
       dtype_name(static_cast<uint8_t>(dtype)).c_str());
}

}  // namespace anydevice
