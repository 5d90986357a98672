// The parts of a matrix product. With many rows, b is packed into panels a few vectors wide, which
// stay in the second-level cache, and strips of a few rows of a run across them. With few rows,
// reading b is most of the cost, so it is read where it lies.
//
// C is the type that arithmetic is done in. A matrix of halves goes with float.
#pragma once

#include "backend/cpu/host/dots.h"
#include "backend/cpu/span.h"
#include "ops/loops.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

// One strip by one panel of results fills the registers, with room for a row of b and a value of a.
inline constexpr int64_t kStripRows = 6;
inline constexpr int64_t kPanelVectors = kRegisters == 32 ? 4 : 2;
template <class C>
inline constexpr int64_t kPanelColumns = kPanelVectors * kLanes<C>;

template <class C>
inline constexpr DType kComputed = kSame<C, float> ? DType::Float32 : DType::Float64;

// Calls body(Tag<T>{}) with the element type of a dtype that is computed in C.
template <class C, class Body>
ANYDEVICE_INLINE void with_stored(DType dtype, const Body& body) {
  if constexpr (kSame<C, float>) {
    if (dtype == DType::Float16) return body(Tag<Float16>{});
    if (dtype == DType::BFloat16) return body(Tag<BFloat16>{});
  }
  body(Tag<C>{});
}

struct Matrix {
  void* data;
  Strides stride;
  DType dtype;

  ANYDEVICE_INLINE static Matrix of(const TensorView& view, int64_t offset, Strides stride) {
    return {view.data<char>() + offset * view.itemsize(), stride, view.dtype()};
  }
  ANYDEVICE_INLINE Matrix from(int64_t row, int64_t column) const {
    const int64_t offset = row * stride.row + column * stride.column;
    return {static_cast<char*>(data) + offset * itemsize_of(dtype), stride, dtype};
  }
  ANYDEVICE_INLINE Matrix transposed() const { return {data, {stride.column, stride.row}, dtype}; }
};

// Copies `from` into rows `pitch` apart.
template <class C>
void widen_rows(C* to, int64_t pitch, const Matrix& from, int64_t rows, int64_t columns);

// The reverse. It overwrites `from`.
template <class C>
void narrow_rows(const Matrix& to, C* from, int64_t pitch, int64_t rows, int64_t columns);

// Fills depth * round_up(columns, kPanelColumns) values.
template <class C>
void pack_panels(C* panels, const Matrix& b, int64_t depth, int64_t columns);

// For up to kStripRows rows. b is panels, which were packed with the depth `b_pitch`.
template <class C>
void multiply_strip(const Strip<C>& strip);

// In these two, b has that dtype. Its columns, or else its rows, are contiguous and `b_pitch`
// apart.
template <class C>
void multiply_by_columns(const Strip<C>& strip, DType dtype);
template <class C>
void multiply_by_rows(const Strip<C>& strip, DType dtype);

}  // namespace anydevice::cpu::ANYDEVICE_ISA
