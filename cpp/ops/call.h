// One call of a built-in op, as every back end receives it. Rust has checked all of it, and at
// least one output has elements.
#pragma once

#include <cstdint>

#include "anydevice/context.h"
#include "anydevice/tensor_view.h"
#include "ops/dtypes.h"
#include "ops/op.h"
#include "ops/quantized.h"
#include "ops/scalar.h"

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

// The arguments that are not tensors. src/bridge/op.rs says what each means.
struct Options {
  double real;
  int64_t integer;
  uint32_t axes;
  int8_t number_side;
  bool has_weight;
  Activation activation;
  bool causal;
  bool indices_checked;
  bool descending;
  bool positions;
  bool interleaved;
  QuantizedFormat format;
  bool as_in_file;

  // The number that stands for one side of a binary op.
  template <class C>
  ANYDEVICE_INLINE C number() const {
    return kIsFloat<C> ? static_cast<C>(real) : static_cast<C>(integer);
  }
};

struct Call {
  const Context& context;
  Op op;
  const Options& options;
  const TensorView* inputs;
  int input_count;
  const TensorView* outputs;

  // The one axis that `options.axes` marks.
  ANYDEVICE_INLINE int axis() const { return __builtin_ctz(options.axes); }

  // A scalar is an input of no axes in the host's memory, though the op runs on another device. It
  // is how a number arrives, and a GPU's kernel gets its bits as an argument.
  ANYDEVICE_INLINE bool is_scalar(int input) const {
    return inputs[input].device() != outputs[0].device();
  }
  ANYDEVICE_INLINE uint64_t scalar_bits(int input) const {
    uint64_t bits = 0;
    std::memcpy(&bits, inputs[input].data(), inputs[input].itemsize());
    return bits;
  }

  // For take and put: the tensor that the indices are for, and the one with a slice for each index.
  ANYDEVICE_INLINE const TensorView& indexed() const {
    return op == Op::Put ? outputs[0] : inputs[0];
  }
  ANYDEVICE_INLINE const TensorView& slices() const {
    return op == Op::Put ? inputs[0] : outputs[0];
  }

  // The outputs of top_k and sort, or null.
  ANYDEVICE_INLINE const TensorView* sorted_values() const {
    return op == Op::TopK || !options.positions ? &outputs[0] : nullptr;
  }
  ANYDEVICE_INLINE const TensorView* sorted_positions() const {
    return op == Op::TopK ? &outputs[1] : options.positions ? &outputs[0] : nullptr;
  }

  // A norm's optional inputs, or null.
  ANYDEVICE_INLINE const TensorView* weight() const {
    return options.has_weight ? &inputs[1] : nullptr;
  }
  ANYDEVICE_INLINE const TensorView* bias() const {
    return input_count > (options.has_weight ? 2 : 1) ? &inputs[input_count - 1] : nullptr;
  }
  // Whether those are float32 beside half data. Otherwise they have the dtype of the data.
  ANYDEVICE_INLINE bool has_float_parameters() const {
    return inputs[input_count - 1].dtype() != inputs[0].dtype();
  }
};

using Kernel = void(const Call&);

// A back end's kernels, one per family of ops, and the inputs of each. They are references, so that
// leaving one out fails to build. An input with a star may be a scalar; see Call::is_scalar().
struct Kernels {
  Kernel& copy;     // (x*) to x's values in the output's dtype, broadcast; a scalar has that dtype
  Kernel& zero;     // () to zeros, in a new contiguous output
  Kernel& arange;   // (start, step), as scalars of float64 or int64, to a new contiguous vector
  Kernel& unary;    // (x)
  Kernel& binary;   // (a, b), broadcast; or one of them, with a number for the other
  Kernel& compare;  // (a*, b*), broadcast, to bools
  Kernel& where;    // (condition, a*, b*), broadcast
  Kernel& clip;     // (x*, min*, max*), broadcast
  Kernel& reduce;   // (x) over `axes`, which the output keeps as ones or lacks
  Kernel& scan;     // (x) along one axis, to the dtype of its sum
  Kernel& rows;     // (x, weight?, bias?) along one axis; weight and bias are contiguous
  Kernel& take;     // (x, indices) along one axis; the indices are int32 or int64
  Kernel& put;      // (values, indices), the reverse of take; see plan_take()
  Kernel& top_k;    // (x) along one axis, to (values, indices)
  Kernel& sort;     // (x) along one axis, to its values or their positions
  Kernel& matmul;   // (a, b, bias?), with two or more axes each, whose batch axes broadcast
  Kernel& attention;  // (q, k, v, mask?), with four axes each but the mask, which broadcasts
  Kernel& rope;       // (x, positions, frequencies); see ops/rope.h
  // Beside float32, matmul's b may be half, and so may attention's k and v together.

  // Weights are the bytes that ops/quantized.h describes. Everything here is contiguous.
  Kernel& quantized_linear;  // (x, weights, bias?), along the last axis
  Kernel& dequantize;        // (weights, rows) to those rows, whose numbers are int64 and in range
};

template <class T>
struct Tag {
  using type = T;
};

// Each of these calls body(Tag<T>{}), where T is the element type of `dtype`.

template <class Body>
ANYDEVICE_INLINE auto with_float(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::Float16:
      return body(Tag<Float16>{});
    case DType::BFloat16:
      return body(Tag<BFloat16>{});
    case DType::Float32:
      return body(Tag<float>{});
    case DType::Float64:
      return body(Tag<double>{});
    default:
      fail(ErrorKind::Kernel, "no kernel for dtype number %d", static_cast<int>(dtype));
  }
}

template <class Body>
ANYDEVICE_INLINE auto with_arithmetic(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::Int8:
      return body(Tag<int8_t>{});
    case DType::Int16:
      return body(Tag<int16_t>{});
    case DType::Int32:
      return body(Tag<int32_t>{});
    case DType::Int64:
      return body(Tag<int64_t>{});
    case DType::UInt8:
      return body(Tag<uint8_t>{});
    case DType::UInt16:
      return body(Tag<uint16_t>{});
    case DType::UInt32:
      return body(Tag<uint32_t>{});
    case DType::UInt64:
      return body(Tag<uint64_t>{});
    default:
      return with_float(dtype, body);
  }
}

template <class Body>
ANYDEVICE_INLINE auto with_ordered(DType dtype, const Body& body) {
  return dtype == DType::Bool ? body(Tag<Bool>{}) : with_arithmetic(dtype, body);
}

template <class Body>
ANYDEVICE_INLINE auto with_any(DType dtype, const Body& body) {
  if (dtype == DType::Float8E4M3Fn) return body(Tag<Float8E4M3Fn>{});
  return dtype == DType::Float8E5M2 ? body(Tag<Float8E5M2>{}) : with_ordered(dtype, body);
}

// For kernels that only move elements: T is the unsigned integer of `itemsize` bytes.
template <class Body>
ANYDEVICE_INLINE auto with_bits(int itemsize, const Body& body) {
  switch (itemsize) {
    case 1:
      return body(Tag<uint8_t>{});
    case 2:
      return body(Tag<uint16_t>{});
    case 4:
      return body(Tag<uint32_t>{});
    default:
      return body(Tag<uint64_t>{});
  }
}

}  // namespace anydevice
