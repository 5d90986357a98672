// A small back end for `privateuseone`, which shows what the contract of runtime/backend.h needs.
// It has two devices. Its memory has no addresses, it has no float64, and it runs only copies
// within a dtype, zeros, and binary ops on float32.
//
// tests/python/backends/test_toy_backend.py copies this folder into cpp/backend/, and adds a row to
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

// Calls body(out, inputs) with the addresses of each element of an elementwise op.
template <class Body>
void for_each_element(const Elementwise& call, const Body& body) {
  const Loop loop = loop_of(call);
  for (int64_t step = 0; step < loop.count(); ++step) {
    const Loop::Offsets at = loop.at(step);
    const void* inputs[3] = {};
    for (int i = 0; i < call.input_count; ++i) {
      const TensorView& input = *call.inputs[i];
      inputs[i] = Scalar::is(input) ? input.data() : element(input, at.of[i + 1]);
    }
    body(element(call.out, at.of[0]), inputs);
  }
}

bool can_compute(const CopyCall& call) { return call.x.dtype() == call.out.dtype(); }

void compute(const CopyCall& call) {
  for_each_element(elementwise(call, call.x), [&](void* out, const void* const* inputs) {
    std::memcpy(out, inputs[0], call.out.itemsize());
  });
}

bool can_compute(const ZeroCall& /*call*/) { return true; }

void compute(const ZeroCall& call) {
  std::memset(element(call.out, 0), 0, call.out.numel() * call.out.itemsize());
}

float apply(OpTag<Op::Add>, float a, float b) { return a + b; }
float apply(OpTag<Op::Subtract>, float a, float b) { return a - b; }
float apply(OpTag<Op::Multiply>, float a, float b) { return a * b; }

// The ops that can_compute() admits are the only ones that arrive.
template <Op kOp>
float apply(OpTag<kOp>, float /*a*/, float /*b*/) {
  fail_no_kernel(kOp);
}

bool can_compute(const BinaryCall& call) {
  return call.out.dtype() == DType::Float32 &&
         (call.op == Op::Add || call.op == Op::Subtract || call.op == Op::Multiply);
}

void compute(const BinaryCall& call) {
  for_each_element(elementwise(call, call.a, call.b), [&](void* out, const void* const* inputs) {
    const auto side = [&](int input) { return *static_cast<const float*>(inputs[input]); };
    *static_cast<float*>(out) = with_op<Family::Binary, float>(
        call.op, [&](auto op) { return apply(op, side(0), side(1)); });
  });
}

// These two take the calls of every other family.
bool can_compute(const Call& /*call*/) { return false; }
void compute(const Call& call) { fail_no_kernel(call.op); }

class Toy final : public NativeBackend {
 public:
  void open(int index) override {
    if (index > 1) fail(ErrorKind::Unavailable, "the toy has two devices");
  }
  std::string describe(int /*index*/) override { return "a toy"; }
  bool has_addresses() override { return false; }
  bool holds(int /*index*/, DType dtype) override { return dtype != DType::Float64; }

  bool supports(const Context& context, const Node& node) override {
    bool supported = false;
    visit(context, node, [&](const auto& call) { supported = can_compute(call); });
    return supported;
  }

  void run(const Context& context, Nodes nodes) override {
    for (const Node& node : nodes) visit(context, node, [](const auto& call) { compute(call); });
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
