// The arithmetic, which the CPU and the GPU share.
#pragma once

#ifdef __CUDACC__
#define ROPE_SHARED __host__ __device__
#else
#define ROPE_SHARED
#endif

// Up to three axes, counted from the end, with any strides.
struct Strided {
  float* data;
  long long strides[3];

  ROPE_SHARED float& at(long long batch, long long position, long long i) const {
    return data[batch * strides[0] + position * strides[1] + i * strides[2]];
  }
};

struct Rotation {
  Strided x, cos, sin, out;
  long long rows, length, half;

  // Turns pair i of a row, whose two elements are half a row apart.
  ROPE_SHARED void rotate(long long batch, long long position, long long i) const {
    const float a = x.at(batch, position, i);
    const float b = x.at(batch, position, half + i);
    const float c = cos.at(0, position, i);
    const float s = sin.at(0, position, i);
    out.at(batch, position, i) = a * c - b * s;
    out.at(batch, position, half + i) = a * s + b * c;
  }
};
