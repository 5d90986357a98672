// A node, as it crosses from Rust, and as the struct with named fields that a kernel gets. Rust has
// checked all of it, and at least one output has elements.
#pragma once

#include <cstdint>

#include "anydevice/context.h"
#include "anydevice/tensor_view.h"
#include "ops/element_types.h"
#include "ops/op.h"
#include "ops/quantized.h"

namespace anydevice {

// A place in a device's memory. A back end whose memory has addresses, as the CPU's and CUDA's do,
// has just one buffer: its handle is 0, and an offset in it is an address.
struct Location {
  size_t buffer;
  size_t offset;

  ANYDEVICE_INLINE static Location of(const TensorView& view) {
    return {view.buffer_, reinterpret_cast<size_t>(view.data_)};
  }
  ANYDEVICE_INLINE static Location at(const void* address) {
    return {0, reinterpret_cast<size_t>(address)};
  }
  ANYDEVICE_INLINE void* address() const {
    return reinterpret_cast<void*>(offset);  // NOLINT(performance-no-int-to-ptr)
  }
};

// As Context::scratch, for a back end whose memory has no addresses.
Location scratch_buffer(const Context& context, int64_t count, int64_t itemsize);

// A number as an input: a view of no axes in the host's memory, whichever device the op runs on. A
// GPU's kernel gets its bits as an argument.
struct Scalar {
  ANYDEVICE_INLINE static bool is(const TensorView& view) { return view.shape_ == nullptr; }
  ANYDEVICE_INLINE static uint64_t bits_of(const TensorView& view) {
    uint64_t bits = 0;
    std::memcpy(&bits, view.data(), view.itemsize());
    return bits;
  }
};

ANYDEVICE_INLINE void* data_of(const TensorView* view) {
  return view != nullptr ? view->data() : nullptr;
}

// `RawNode` of src/bridge/node.rs.
struct Node {
  // One for each field of the op's family, or for each parameter of `body`. It is the address of a
  // view, 0 for an absent one, or a value in the low bits.
  const uint64_t* words;
  // A custom op's code, or null for the built-in `op`.
  void (*body)(const Context& context, const uint64_t* words, const detail::Reporter& reporter);
  Op op;
};

// Runs a custom node's body, and fails if that does.
void run_body(const Context& context, const Node& node);

// The nodes of one list, in the order in which they run.
struct Nodes {
  const Node* first;
  size_t count;

  ANYDEVICE_INLINE const Node* begin() const { return first; }
  ANYDEVICE_INLINE const Node* end() const { return first + count; }
};

// What the call of any family has.
struct Call {
  const Context& context;
  Op op;
};

// The types of families.def, beside bool, Activation and QuantizedFormat.
using Axis = int;
// One bit for each axis.
using AxisMask = uint32_t;
using Count = int64_t;
using Float64 = double;
// Several small values, which the family describes.
using Packed = uint64_t;

#define INPUT(name) ANYDEVICE_FIELD(name, const TensorView&)
#define OUTPUT(name) INPUT(name)
#define OPTIONAL_INPUT(name) ANYDEVICE_FIELD(name, const TensorView*)
#define OPTIONAL_OUTPUT(name) OPTIONAL_INPUT(name)
#define PARAMETER(name, Type) ANYDEVICE_FIELD(name, Type)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarations
#define ANYDEVICE_FIELD(name, Type) Type name;
#define ANYDEVICE_FAMILY(family, fields) \
  struct family##Call : Call {           \
    fields                               \
  };
#include "ops/families.def"
#undef ANYDEVICE_FAMILY
#undef ANYDEVICE_FIELD

template <class T>
ANYDEVICE_INLINE T field_from(const uint64_t* word) {
  if constexpr (kSame<T, const TensorView&>) {
    return *field_from<const TensorView*>(word);
  } else {
    T value;
    std::memcpy(static_cast<void*>(&value), word, sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    return value;
  }
}

// Calls kernel(call) with the struct of a built-in node's family, or runs a custom node's body.
template <class Kernel>
ANYDEVICE_INLINE void visit(const Context& context, const Node& node, const Kernel& kernel) {
  if (node.body != nullptr) return run_body(context, node);
  const uint64_t* next = node.words;
  switch (family_of(node.op)) {
#define ANYDEVICE_FIELD(name, Type) field_from<Type>(next++),
#define ANYDEVICE_FAMILY(family, fields) \
  case Family::family:                   \
    return kernel(family##Call{{context, node.op}, fields});
#include "ops/families.def"
#undef ANYDEVICE_FAMILY
#undef ANYDEVICE_FIELD
  }
}
// NOLINTEND(bugprone-macro-parentheses)

#undef INPUT
#undef OUTPUT
#undef OPTIONAL_INPUT
#undef OPTIONAL_OUTPUT
#undef PARAMETER

// A kernel for visit() that is made of several functions. One of a `Call` takes the other families.
template <class... Functions>
struct Overloads : Functions... {
  using Functions::operator()...;
};
template <class... Functions>
Overloads(Functions...) -> Overloads<Functions...>;

// The rest is for kernels that serve several families.

// A call that computes each element of `out` from the same element of each input.
struct Elementwise : Call {
  const TensorView& out;
  const TensorView* inputs[3];
  int input_count;
};

template <class OwnCall, class... Views>
ANYDEVICE_INLINE Elementwise elementwise(const OwnCall& call, const Views&... inputs) {
  return {call, call.out, {&inputs...}, sizeof...(inputs)};
}

// A call of `take` or `put`.
struct Indexing : Call {
  // The tensor that the indices are for, and the one with a slice for each index.
  const TensorView& indexed;
  const TensorView& slices;
  const TensorView& indices;
  int axis;
  bool along;
};

ANYDEVICE_INLINE Indexing indexing(const TakeCall& call) {
  return {call, call.x, call.out, call.indices, call.axis, call.along};
}
ANYDEVICE_INLINE Indexing indexing(const PutCall& call) {
  return {call, call.out, call.values, call.indices, call.axis, call.along};
}

// `top_k` is a sort whose outputs are shorter than its input, and which has both.
ANYDEVICE_INLINE SortCall as_sort(const TopKCall& call) {
  return {call, call.x, &call.values, &call.positions, call.axis, true};
}

// The first of a sort's outputs.
ANYDEVICE_INLINE const TensorView& first_output(const SortCall& call) {
  return call.values != nullptr ? *call.values : *call.positions;
}

// The dtype of a norm's weight and bias: float32 beside half data, or else that of the data.
ANYDEVICE_INLINE DType parameter_dtype(const RowsCall& call) {
  const TensorView* vector = call.weight != nullptr ? call.weight : call.bias;
  return vector != nullptr ? vector->dtype() : call.x.dtype();
}

}  // namespace anydevice
