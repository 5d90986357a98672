// Kernels that misbehave on request, and a function of c10's own type.
#pragma once

#include <stdexcept>

#include "anydevice/context.h"
#include "anydevice/tensor_view.h"
#include "rust/cxx.h"

inline void misbehave(rust::Str how) {
  if (how == "int") throw 7;  // NOLINT(bugprone-std-exception-baseclass): the point
  if (how == "exception") throw std::runtime_error("a reason \xff");
  if (how == "fail") anydevice::fail(anydevice::ErrorKind::Index, "position %d", 9);
}

// Writes each element's position.
inline void count(const anydevice::Context& context, const anydevice::TensorView& out,
                  rust::Str how, bool in_parallel) {
  if (how == "scratch") context.scratch<double>(INT64_MAX);
  if (how == "launch") context.launch("count", {1, 1}, out.data<int64_t>());
  if (!in_parallel) misbehave(how);
  context.parallel_for(out.size(0), 10, [&](int64_t begin, int64_t end) {
    if (begin % 70 == 60) misbehave(how);
    for (int64_t i = begin; i < end; ++i) out.data<int64_t>()[i * out.stride(0)] = i;
  });
}

inline anydevice::Device with_index(c10::DeviceType type, int64_t index) { return {type, index}; }
