// Carries an exception's kind and message to Rust without allocating.

#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <exception>
#include <new>
#include <utility>

#include "anydevice/dispatch.h"
#include "api/services.h"
#include "ops/dtypes.h"
#include "ops/op.h"

namespace anydevice {
namespace {

using detail::Failure;

thread_local ErrorKind last_kind = ErrorKind::Kernel;

}  // namespace

void fail(ErrorKind kind, const char* format, ...) {  // NOLINT(modernize-avoid-variadic-functions)
  Failure failure;
  failure.kind = kind;
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(failure.message, sizeof failure.message, format, arguments);
  va_end(arguments);
  throw Failure(failure);
}

void fail_no_kernel(Op op) {
  fail(ErrorKind::Kernel, "no kernel for op number %d on this dtype", static_cast<int>(op));
}

void detail::fail_dispatch(DType dtype) {
  fail(ErrorKind::Kernel, "its body has no code for %s, which its check accepted",
       row_of(dtype).name);
}

// The text lives in the exception, which the caller's handler keeps alive.
const char* detail::describe_exception() noexcept {
  last_kind = ErrorKind::Kernel;
  try {
    throw;
  } catch (const Failure& failure) {
    last_kind = failure.kind;
    return failure.what();
  } catch (const std::bad_alloc&) {
    last_kind = ErrorKind::OutOfMemory;
    return "out of host memory";
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "the kernel threw something that is not a std::exception";
  }
}

// The kind of the last error on this thread. Reading it resets it.
extern "C" ErrorKind anydevice_take_error_kind() noexcept {
  return std::exchange(last_kind, ErrorKind::Kernel);
}

void detail::report_exception(const Reporter& reporter) noexcept {
  const char* text = describe_exception();
  reporter.receive(reporter.state, anydevice_take_error_kind(), text, std::strlen(text));
}

}  // namespace anydevice
