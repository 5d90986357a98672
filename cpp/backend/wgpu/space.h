// The operands of a kernel with the loop nest that steps through them, and ways to divide that.
//
// A shader sees at most one binding's worth of each operand, and a dispatch must end well before
// the driver's watchdog fires. So each op splits its space into pieces, and dispatches each piece.
#pragma once

#include <initializer_list>

#include "backend/wgpu/command.h"
#include "ops/loops.h"

namespace anydevice::wgpu {

inline constexpr int kMaxLevels = 24;

struct Operand {
  // Its buffer is 0 if the kernel will not touch the operand.
  Location start;
  DType dtype;

  static Operand of(const TensorView& view) {
    return {view.numel() > 0 ? Location::of(view) : Location{}, view.dtype()};
  }
  static Operand unused(DType dtype) { return {{}, dtype}; }
};

struct Level {
  int64_t size;
  // For each operand, in elements. It is 0 for one that does not depend on this level.
  int64_t stride[kMaxOperands];
  // Where this piece starts along the level of the whole space.
  int64_t first = 0;
};

// The offsets of an operand's first byte, and of the one after its last.
struct Bytes {
  int64_t begin;
  int64_t end;
};

class Space {
 public:
  Space(std::initializer_list<Operand> given);

  // These two add levels outside all the others. A loop gives the first four operands' strides,
  // and adds a level of one step if it has none.
  void add(const Level& level) { levels[depth++] = level; }
  void add(const Loop& loop);

  // The steps of the levels from `first` to before `end`, or to the outermost.
  int64_t count(int first, int end) const;
  int64_t count(int first = 0) const { return count(first, depth); }
  // The levels from `first` to before `end`, for the first four operands.
  Loop loop(int first, int end) const;

  // The different elements of an operand.
  int64_t elements_of(int operand) const;
  Bytes bytes_of(int operand) const;

  // Only `size` steps of a level, from step `first`.
  Space narrow(int level, int64_t first, int64_t size) const;
  void swap_operands(int a, int b);
  // Replaces an operand with one whose elements are contiguous, in the order of the levels. After
  // each run along level 0 there is a gap of `padding` elements.
  void make_dense(int operand, Operand replacement, int64_t padding = 0);

  // Of the levels from `first` to before `end` that have several steps, the outermost; or the one
  // that spreads an operand over the most memory. They give -1 if there is none.
  int outermost_level(int first, int end) const;
  int widest_level(int first, int end) const;

  Operand operands[kMaxOperands];
  int operand_count;
  // Innermost first.
  Level levels[kMaxLevels];
  int depth = 0;
};

// Calls body(piece) on pieces that cover the space, in order. `choose(piece)` gives the level at
// which to cut a piece in two, or -1 to leave it whole. A cut comes after a power of two of steps,
// so a piece that is longer than some power of two is cut at a multiple of it.
template <class Choose, class Body>
void split(const Space& space, const Choose& choose,
           const Body& body) {  // NOLINT(misc-no-recursion)
  const int level = choose(space);
  if (level < 0) return body(space);
  const int64_t size = space.levels[level].size;
  const int64_t half = int64_t{1} << (63 - __builtin_clzll(size - 1));
  split(space.narrow(level, 0, half), choose, body);
  split(space.narrow(level, half, size - half), choose, body);
}

}  // namespace anydevice::wgpu
