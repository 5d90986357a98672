// The arithmetic, which the CPU and CUDA share.
#pragma once

#include "anydevice/dispatch.h"

// Contiguous rows, along up to three axes that have any strides. The innermost axis is first.
struct Rows {
  void* data;
  long long sizes[2], strides[3];

  template <class T>
  ANYDEVICE_HOST_DEVICE T* at(long long row) const {
    const long long outer = row / sizes[0];
    return static_cast<T*>(data) + row % sizes[0] * strides[0] + outer % sizes[1] * strides[1] +
           outer / sizes[1] * strides[2];
  }
};

struct Norm {
  Rows x, residual;
  const void* weight;  // Null if there is none.
  void* out;
  float* scale;
  long long width;
  float eps;
  anydevice::DType dtype;

  // Adds every `step`th element of a row from `first` on, and gives the sum of their squares.
  template <class T>
  ANYDEVICE_HOST_DEVICE float add(long long row, long long first, long long step) const {
    const T* from = x.at<T>(row);
    T* sum = residual.at<T>(row);
    float squares = 0;
    for (long long i = first; i < width; i += step) {
      sum[i] = anydevice::from_float<T>(anydevice::to_float(sum[i]) + anydevice::to_float(from[i]));
      squares += anydevice::to_float(sum[i]) * anydevice::to_float(sum[i]);
    }
    return squares;
  }

  // Writes the same elements of `out`.
  template <class T>
  ANYDEVICE_HOST_DEVICE void write(long long row, long long first, long long step,
                                   float factor) const {
    const T* sum = residual.at<T>(row);
    T* to = static_cast<T*>(out) + row * width;
    for (long long i = first; i < width; i += step) {
      const float gain = weight ? anydevice::to_float(static_cast<const T*>(weight)[i]) : 1;
      to[i] = anydevice::from_float<T>(anydevice::to_float(sum[i]) * factor * gain);
    }
    if (first == 0) scale[row] = factor;
  }
};

template <class Body>
ANYDEVICE_HOST_DEVICE void with_float_type(anydevice::DType dtype, const Body& body) {
  anydevice::dispatch<float, anydevice::Float16, anydevice::BFloat16>(dtype, body);
}

// A block of this many threads takes one row.
constexpr int kThreads = 256;
