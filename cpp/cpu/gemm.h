// The parts of a blocked matrix product. B is packed into panels a few vectors wide, which stay in
// the second-level cache, and strips of a few rows of A, read where they lie, run across them.
#pragma once

#include "common/plan.h"
#include "cpu/span.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

// One strip by one panel of results fills the registers, with room for a row of B and a value of A.
inline constexpr int64_t kStripRows = 6;
inline constexpr int64_t kPanelVectors = kRegisters == 32 ? 4 : 2;
template <class C>
inline constexpr int64_t kPanelColumns = kPanelVectors * kLanes<C>;

// The most steps of the inner dimension that one pass covers.
inline constexpr int64_t kMaxDepth = 384;

template <class T>
struct Matrix {
  T* data;
  Strides stride;

  ANYDEVICE_INLINE T* at(int64_t row, int64_t column) const {
    return data + row * stride.row + column * stride.column;
  }
  ANYDEVICE_INLINE Matrix from(int64_t row, int64_t column) const {
    return {at(row, column), stride};
  }
};

// Copies `from` into rows `pitch` apart, as the type that arithmetic is done in.
template <class T>
void widen_rows(Compute<T>* to, int64_t pitch, Matrix<T> from, int64_t rows, int64_t columns);

// The reverse. It overwrites `from`.
template <class T>
void narrow_rows(Matrix<T> to, Compute<T>* from, int64_t pitch, int64_t rows, int64_t columns);

// Fills depth * round_up(columns, kPanelColumns) values.
template <class T>
void pack_panels(Compute<T>* panels, Matrix<T> b, int64_t depth, int64_t columns);

// c (rows, columns) = a (rows, depth) times the panels, plus what c held if `add`.
template <class C>
struct Strip {
  C* c;
  int64_t c_pitch;
  const C* a;
  int64_t a_pitch;
  const C* panels;
  int64_t rows;  // Up to kStripRows.
  int64_t columns;
  int64_t depth;
  bool add;
};
template <class C>
void multiply_strip(const Strip<C>& strip);

// Products with so few rows that reading B is all of the cost, so B is not packed.
inline constexpr int64_t kFewRows = 3;

// c (rows, columns) += a (rows, depth) times b, one of whose strides is 1. The rows of a and c are
// padded to whole vectors, a's with zeros.
template <class T>
void multiply_few_rows(Compute<T>* c, int64_t c_pitch, const Compute<T>* a, int64_t a_pitch,
                       Matrix<T> b, int64_t rows, int64_t columns, int64_t depth);

}  // namespace anydevice::cpu::ANYDEVICE_ISA
