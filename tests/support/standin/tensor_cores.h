// The instructions by which a warp loads and multiplies small matrices of 16-bit floats or bytes.
//
// A register of each of the 32 lanes together hold a matrix of 8 by 8: lane L has row L / 4, and
// there the columns 2 (L % 4) and the next. A test checks these layouts against Triton's PTX.
#pragma once

#include <array>
#include <cstdint>

namespace standin {

using MatrixRow = std::array<uint16_t, 8>;

// ldmatrix. Lane L passes row L % 8 of matrix L / 8, and gets its part of all four matrices.
std::array<uint32_t, 4> load_matrices(MatrixRow row, bool transposed);

// mma.m16n8k16: a times b, plus c. The matrices of a are its upper left, lower left, upper right
// and lower right. Those of b are the transposes of its upper and lower half. c has two floats of
// the upper half, and then two of the lower.
std::array<float, 4> multiply_matrices(float (*widen)(uint16_t), std::array<uint32_t, 4> a,
                                       std::array<uint32_t, 2> b, std::array<float, 4> c);

// mma.m16n8k32 of signed bytes, of which two lie where a half would. No sum may overflow.
std::array<uint32_t, 4> multiply_bytes(std::array<uint32_t, 4> a, std::array<uint32_t, 2> b,
                                       std::array<uint32_t, 4> c);

}  // namespace standin
