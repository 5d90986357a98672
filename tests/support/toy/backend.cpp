// A small back end for `privateuseone`, which shows what the contract of runtime/backend.h needs.
// It has two devices. Its memory has no addresses, it has no float64, and it runs only copies
// within a dtype, zeros, and binary ops on float32.
//
// tests/python/backends/test_toy_backend.py copies this folder into cpp/, and adds a row to
// backends.def.

#include "runtime/backend.h"

#include <cstdlib>
#include <cstring>

#include "ops/loops.h"

namespace anydevice {
namespace toy {
namespace {

// A buffer's handle is the address of its bytes with every bit flipped, so code that took it or
// its offset for an address would crash.
char* bytes_at(Location place) {
  return static_cast<char*>(Location{0, ~place.buffer + place.offset}.address());
}

char* element(const TensorView& view, int64_t offset) {
  return bytes_at(Location::of(view)) + offset * view.itemsize();
}

// Calls body(offsets) for each element of an elementwise op.
template <class Body>
void for_each_element(const Call& call, const Body& body) {
  const Loop loop = plan_elementwise(call.outputs[0], call.inputs, call.input_count);
  for (int64_t step = 0; step < loop.count(); ++step) body(loop.at(step).of);
}

void copy(const Call& call) {
  const TensorView& out = call.outputs[0];
  if (out.dtype() != call.inputs[0].dtype()) fail(ErrorKind::Unavailable, "the toy cannot cast");
  for_each_element(call, [&](const int64_t* at) {
    const void* from = call.is_scalar(0) ? call.inputs[0].data() : element(call.inputs[0], at[1]);
    std::memcpy(element(out, at[0]), from, out.itemsize());
  });
}

void zero(const Call& call) {
  const TensorView& out = call.outputs[0];
  std::memset(element(out, 0), 0, out.numel() * out.itemsize());
}

float apply(OpTag<Op::Add>, float a, float b) { return a + b; }
float apply(OpTag<Op::Subtract>, float a, float b) { return a - b; }
float apply(OpTag<Op::Multiply>, float a, float b) { return a * b; }

// The ops that supports() admits are the only ones that arrive.
template <Op kOp>
float apply(OpTag<kOp>, float /*a*/, float /*b*/) {
  fail_no_kernel(kOp);
}

void binary(const Call& call) {
  const int side = call.options.number_side;  // NOLINT(bugprone-signed-char-misuse)
  for_each_element(call, [&](const int64_t* at) {
    const auto operand = [&](int own_side) {
      if (own_side == side) return call.options.number<float>();
      const int input = side < 0 ? own_side : 0;
      return *reinterpret_cast<const float*>(element(call.inputs[input], at[1 + input]));
    };
    *reinterpret_cast<float*>(element(call.outputs[0], at[0])) = with_op<Family::Binary, float>(
        call.op, [&](auto op) { return apply(op, operand(0), operand(1)); });
  });
}

void absent(const Call& call) { fail_no_kernel(call.op); }

const Kernels kKernels = {copy,   zero,   absent, absent, binary, absent, absent,
                          absent, absent, absent, absent, absent, absent, absent,
                          absent, absent, absent, absent, absent, absent};

class Toy final : public Backend {
 public:
  void open(int index) override {
    if (index > 1) fail(ErrorKind::Unavailable, "the toy has two devices");
  }
  std::string describe(int /*index*/) override { return "a toy"; }
  const Kernels& kernels() override { return kKernels; }
  bool has_addresses() override { return false; }

  bool supports(int /*index*/, Op op, DType dtype) override {
    if (op == Op::Copy || op == Op::Zero) return dtype != DType::Float64;
    return dtype == DType::Float32 && (op == Op::Add || op == Op::Subtract || op == Op::Multiply);
  }

  Location allocate(int /*index*/, size_t bytes, void* /*stream*/, size_t /*keep*/) override {
    const void* memory = std::malloc(bytes);
    return memory == nullptr ? Location{} : Location{~Location::at(memory).offset, 0};
  }

  void release(int /*index*/, Location memory, size_t /*bytes*/, void* /*stream*/,
               size_t /*keep*/) override {
    std::free(bytes_at(memory));
  }

  void upload(int /*index*/, Location to, const void* from, size_t bytes, void* /*stream*/,
              bool /*wait*/) override {
    std::memcpy(bytes_at(to), from, bytes);
  }

  void download(int /*index*/, void* to, Location from, size_t bytes, void* /*stream*/) override {
    std::memcpy(to, bytes_at(from), bytes);
  }
};

}  // namespace
}  // namespace toy

Backend& toy_backend() {
  static toy::Toy backend;
  return backend;
}

}  // namespace anydevice
