// The runtime, as the code behind the public headers reaches it. That code is all that an extension
// compiles of ours, so this folder calls nothing else.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>

#include "anydevice/context.h"

namespace anydevice::detail {

// `Services` of src/abi/context.rs, which describes each function.
struct Services {
  void (*run_tasks)(const Context&, int64_t count, const void* job,
                    void (*run)(const void* job, int64_t task, int worker));
  void (*scratch)(const Context&, int64_t count, int64_t itemsize, Location&, const Reporter&);
  void (*launch)(const Context&, const char* name, const Grid&, const void* arguments, size_t bytes,
                 const Reporter&);
};

// What fail() throws.
struct Failure : std::exception {
  static constexpr size_t kMessageBytes = 1024;

  const char* what() const noexcept override { return message; }

  ErrorKind kind = ErrorKind::Kernel;
  char message[kMessageBytes] = {};
};

// Calls function(reporter), and throws any error that it reports.
template <class Function>
void throw_reported(const Function& function) {
  std::exception_ptr reported;
  const auto receive = [](void* state, ErrorKind kind, const char* text, size_t bytes) {
    Failure failure;
    failure.kind = kind;
    size_t kept = std::min(bytes, sizeof failure.message - 1);
    // A cut falls between two characters of UTF-8.
    while (kept > 0 && kept < bytes && (text[kept] & 0xc0) == 0x80) --kept;
    std::memcpy(failure.message, text, kept);
    *static_cast<std::exception_ptr*>(state) = std::make_exception_ptr(failure);
  };
  function(Reporter{&reported, receive});
  if (reported) std::rethrow_exception(reported);
}

}  // namespace anydevice::detail
