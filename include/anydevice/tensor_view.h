// A borrowed, strided view of a tensor: what a kernel reads and writes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "anydevice/device.h"
#include "anydevice/dtype.h"

namespace anydevice {

inline constexpr int kMaxDims = 16;

// Valid for the length of the call that it is passed to. The memory is on device(), is aligned for
// dtype(), and may be shared with code that writes it at any time.
class TensorView {
 public:
  // The element at index zero on every axis. Strides may be negative, so others may lie before it.
  template <class T = void>
  T* data() const {
    return static_cast<T*>(data_);
  }

  Device device() const { return device_; }
  DType dtype() const { return dtype_; }
  // Bytes per element.
  int itemsize() const { return itemsize_; }
  int ndim() const { return ndim_; }

  // A negative axis counts from the end.
  int64_t size(int axis) const { return shape_[axis < 0 ? axis + ndim_ : axis]; }
  // In elements.
  int64_t stride(int axis) const { return strides_[axis < 0 ? axis + ndim_ : axis]; }

  int64_t numel() const {
    int64_t count = 1;
    for (int axis = 0; axis < ndim_; ++axis) count *= shape_[axis];
    return count;
  }

 private:
  friend struct Location;
  friend struct Scalar;

  // The fields of `TensorView` in src/abi/view.rs.
  size_t buffer_;
  void* data_;
  const int64_t* shape_;
  const int64_t* strides_;
  int32_t ndim_;
  Device device_;
  DType dtype_;
  uint8_t itemsize_;
};

static_assert(sizeof(TensorView) == 40);

}  // namespace anydevice
