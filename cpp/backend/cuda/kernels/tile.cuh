// Matrices of halves on their way from global memory to the tensor cores. This needs sm_80.
#pragma once

#include "backend/cuda/kernels/pack.cuh"

namespace anydevice::cuda {

// A tensor core multiplies fragments of 16 lines by 16 steps. A line is a row of the left operand
// or a column of the right one, and the steps are what is summed over.
inline constexpr int kFragment = 16;

// A lane's part of a fragment: four matrices of 8 by 8, as load_matrices() divides them. On the
// left their lines change first, and on the right their steps do.
struct Fragment {
  uint32_t of[4];
};
enum class Side : uint8_t { Left, Right };

// A lane's part of 16 by 16 results. of[i / 4][i % 4] is at row(i) and column(i).
struct Sums {
  float of[2][4];

  static constexpr int kEach = 8;
  ANYDEVICE_INLINE float& operator[](int i) { return of[i / 4][i % 4]; }
  ANYDEVICE_INLINE static int row(int i) { return threadIdx.x % kWarp / 4 + i % 4 / 2 * 8; }
  ANYDEVICE_INLINE static int column(int i) { return threadIdx.x % 4 * 2 + i / 4 * 8 + i % 2; }

  template <class T>
  ANYDEVICE_INLINE void add_product(const Fragment& left, const Fragment& right) {
    multiply_matrices<T>(of[0], left.of, right.of[0], right.of[1]);
    multiply_matrices<T>(of[1], left.of, right.of[2], right.of[3]);
  }

  // These results, rounded to T, as the left operand of another product.
  template <class T>
  ANYDEVICE_INLINE Fragment as_left() const {
    return {{narrow_pair<T>(of[0][0], of[0][1]), narrow_pair<T>(of[0][2], of[0][3]),
             narrow_pair<T>(of[1][0], of[1][1]), narrow_pair<T>(of[1][2], of[1][3])}};
  }
};

// A matrix in the shared memory of a block of kTensorThreads. With kTransposed, each of its rows is
// a step rather than a line.
template <int kRows, int kColumns, bool kTransposed = false>
class alignas(128) Tile {
 public:
  // Starts to fill it with `rows` by `columns` halves, and zeros beyond those. row_start(i) is the
  // address of a row, whose elements are `stride` apart. The tile is whole after commit_copies(),
  // wait_for_copies() and a barrier.
  template <class RowStart>
  ANYDEVICE_INLINE void fetch(RowStart row_start, int64_t stride, int64_t rows, int64_t columns,
                              bool packed) {
    constexpr int kRowsAtOnce = kTensorThreads / kPacks;
    const int first_row = threadIdx.x / kPacks;
    const int column = threadIdx.x % kPacks * kHalves;
    const int height = static_cast<int>(lesser<int64_t>(rows, kRows));
    const int width = static_cast<int>(lesser<int64_t>(columns, kColumns));
    const int count = greater(0, lesser(width - column, int{kHalves}));
    if (packed) {
#pragma unroll
      for (int turn = 0; turn < kRows / kRowsAtOnce; ++turn) {
        const int row = first_row + turn * kRowsAtOnce;
        start_copy(at(row, column), row_start(row) + column, row < height ? 2 * count : 0);
      }
      return;
    }
#pragma unroll 1
    for (int row = first_row; row < kRows; row += kRowsAtOnce) {
      const uint16_t* first = row_start(row) + column * stride;
      store_pack(at(row, column), 1, kHalves, true,
                 load_pack<kHalves>(first, stride, row < height ? count : 0, false));
    }
  }

  template <Side kSide>
  ANYDEVICE_INLINE Fragment fragment(int line, int step) {
    const int lane = threadIdx.x % kWarp;
    line += (kSide == Side::Left ? lane / 8 % 2 : lane / 16) * 8;
    step += (kSide == Side::Left ? lane / 16 : lane / 8 % 2) * 8;
    Fragment result;
    load_matrices<kTransposed>(result.of,
                               kTransposed ? at(step + lane % 8, line) : at(line + lane % 8, step));
    return result;
  }

  // Each row has its packs in another order, so that the eight rows that are loaded together lie
  // in different banks.
  ANYDEVICE_INLINE uint16_t* at(unsigned row, unsigned column) {
    const unsigned twist = kPacks >= 8 ? row % 8 : row * kPacks / 8 % kPacks;
    return &elements_[row][column ^ twist * kHalves];
  }

 private:
  static constexpr int kHalves = kPack<uint16_t>;
  static constexpr int kPacks = kColumns / kHalves;

  uint16_t elements_[kRows][kColumns];
};

}  // namespace anydevice::cuda
