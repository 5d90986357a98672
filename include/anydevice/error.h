// How a kernel reports a failure, and how any exception becomes a Rust error.
#pragma once

#include <cstddef>
#include <cstdint>

namespace anydevice {

// The Rust `ErrorKind`s that a kernel can report.
enum class ErrorKind : uint8_t {
  Kernel = 0,
  InvalidArgument = 1,
  Index = 2,
  Unavailable = 3,
  OutOfMemory = 4,
};

// Ends the kernel, by an exception, with an error of this kind and a printf-style message. The op's
// name is put in front of the message for you.
[[noreturn]] void fail(ErrorKind kind, const char* format, ...)
    __attribute__((format(printf, 2, 3)));

namespace detail {
// Describes the exception being handled, and keeps its kind for this thread's Rust caller.
const char* describe_exception() noexcept;

// Takes an error across a function through which nothing may unwind; see src/abi/report.rs.
struct Reporter {
  void* state;
  void (*receive)(void* state, ErrorKind kind, const char* text, size_t bytes);
};

// Reports the exception being handled.
void report_exception(const Reporter& reporter) noexcept;
}  // namespace detail

}  // namespace anydevice

namespace rust::behavior {
// cxx calls this around every bridge function that returns a `Result`. Its own version lets
// anything but a std::exception abort the process.
template <class Try, class Fail>
static void trycatch(Try&& body, Fail&& report) noexcept {
  try {
    body();
  } catch (...) {
    report(anydevice::detail::describe_exception());
  }
}
}  // namespace rust::behavior
