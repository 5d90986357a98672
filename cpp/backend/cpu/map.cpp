#include "backend/cpu/map.h"

#include "backend/cpu/span.h"
#include "backend/cpu/tile.h"
#include "ops/loops.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// Three of these fit in the first-level cache.
constexpr int64_t kBufferBytes = 16384;
// Rows shorter than this are joined into one run.
constexpr int64_t kShortRow = 32;
constexpr int64_t kSmallPlane = 64;

// The two innermost levels of the loop are the columns and rows of a plane, which is cut into
// tiles. If that plane is small, the columns are several levels.
class Mapper {
 public:
  Mapper(const Elementwise& call, const Loop& loop, RunKernel kernel, int64_t grain,
         int most_repeated, Number number)
      : call_(call),
        kernel_(kernel),
        number_(number),
        operands_(call.input_count + 1),
        loop_(loop) {
    const bool transposed = !fold_short_levels() && lift_transposed_level();
    columns_ = loop_.level(0);
    rows_ = loop_.level(1);
    joined_ = (columns_.size < kShortRow || folded_.depth > 0) && rows_.size > 1;
    int widest = 0;
    for (int operand = 0; operand < operands_; ++operand) {
      buffered_[operand] = needs_buffer(operand, most_repeated);
      if (buffered_[operand]) widest = greater(widest, view(operand).itemsize());
    }
    const int64_t capacity = widest == 0 ? grain : buffer_bytes() / widest;
    const int64_t least_rows = transposed ? lesser<int64_t>(rows_.size, 32) : 1;
    tile_columns_ =
        folded_.depth > 0 ? columns_.size : lesser(columns_.size, capacity / least_rows);
    tile_rows_ = lesser(rows_.size, greater<int64_t>(1, capacity / tile_columns_));
    streaming_ =
        !buffered_[0] && !in_place() && loop_.count() * view(0).itemsize() >= kStreamingBytes;
  }

  int64_t tile_size() const { return tile_rows_ * tile_columns_; }
  int64_t tile_count() const { return loop_.count(2) * tiles_down() * tiles_across(); }

  void run_tiles(int64_t begin, int64_t end) const {
    const int64_t across = tiles_across();
    const int64_t down = tiles_down();
    for (int64_t tile = begin; tile < end; ++tile) {
      run_tile(loop_.at(tile / across / down, 2), tile / across % down * tile_rows_,
               tile % across * tile_columns_);
    }
    if (streaming_) finish_streaming();
  }

 private:
  const TensorView& view(int operand) const {
    return operand == 0 ? call_.out : *call_.inputs[operand - 1];
  }
  int64_t buffer_bytes() const { return operands_ > 3 ? kBufferBytes / 2 : kBufferBytes; }
  int64_t tiles_across() const { return ceil_div(columns_.size, tile_columns_); }
  int64_t tiles_down() const { return ceil_div(rows_.size, tile_rows_); }

  bool in_place() const {
    bool shared = false;
    for (int input = 1; input < operands_; ++input) shared |= view(0).data() == view(input).data();
    return shared;
  }

  // Makes the innermost levels one, if there are others and two or more of them are together short.
  bool fold_short_levels() {
    int depth = 0;
    int64_t size = 1;
    while (depth + 1 < loop_.depth && loop_.levels[depth].size <= kSmallPlane / size) {
      size *= loop_.levels[depth++].size;
    }
    if (depth < 2 || loop_.levels[0].size >= kShortRow / 2 || loop_.levels[depth].size < 4)
      return false;
    folded_ = loop_;
    folded_.depth = depth;
    loop_.levels[0] = {size, {}};
    for (int index = depth; index < loop_.depth; ++index)
      loop_.levels[index - depth + 1] = loop_.levels[index];
    loop_.depth -= depth - 1;
    // The new level has a stride only where that is 0 or 1. Any other value gets a buffer.
    for (int operand = 0; operand < operands_; ++operand) {
      const int64_t stride = folded_.levels[0].stride[operand];
      bool even = stride == 0 || stride == 1;
      for (int64_t index = 1, span = stride; index < depth && even; ++index) {
        span *= folded_.levels[index - 1].size;
        even = folded_.levels[index].stride[operand] == span;
      }
      loop_.levels[0].stride[operand] = even ? stride : -1;
    }
    return true;
  }

  // If an input is contiguous along an outer level, makes that level the rows. If several are, it
  // becomes the columns, so that the output is transposed rather than each of them.
  bool lift_transposed_level() {
    for (int operand = 1; operand < operands_; ++operand) {
      if (magnitude(loop_.level(0).stride[operand]) <= 1) continue;
      for (int index = 1; index < loop_.depth; ++index) {
        const Loop::Level level = loop_.levels[index];
        if (level.stride[operand] != 1) continue;
        loop_.levels[index] = loop_.levels[1];
        loop_.levels[1] = level;
        int gain = -1;
        for (int input = 1; input < operands_; ++input) {
          gain += (level.stride[input] == 1 ? 1 : 0) - (loop_.levels[0].stride[input] == 1 ? 1 : 0);
        }
        if (gain > 0) {
          loop_.levels[1] = loop_.levels[0];
          loop_.levels[0] = level;
        }
        return true;
      }
    }
    return false;
  }

  bool needs_buffer(int operand, int most_repeated) {
    const int64_t stride = columns_.stride[operand];
    const int64_t row_stride = rows_.stride[operand];
    if (operand > 0 && __builtin_popcount(repeated_) < most_repeated && stride == 0 &&
        (!joined_ || row_stride == 0)) {
      repeated_ |= 1 << (operand - 1);
      return false;
    }
    return (stride != 1 && columns_.size > 1) || (joined_ && row_stride != columns_.size);
  }

  void run_tile(const Loop::Offsets& plane, int64_t row, int64_t column) const {
    const int64_t rows = lesser(tile_rows_, rows_.size - row);
    const int64_t columns = lesser(tile_columns_, columns_.size - column);
    alignas(kCacheLine) char buffers[3 * kBufferBytes];
    Tile strided[Loop::kOperands];
    char* start[Loop::kOperands] = {};
    int64_t row_bytes[Loop::kOperands] = {};
    for (int operand = 0; operand < operands_; ++operand) {
      const int itemsize = view(operand).itemsize();
      const int64_t offset =
          plane.of[operand] + row * rows_.stride[operand] + column * columns_.stride[operand];
      start[operand] = view(operand).data<char>() + offset * itemsize;
      row_bytes[operand] = rows_.stride[operand] * itemsize;
      if (!buffered_[operand]) continue;
      strided[operand] = {start[operand], rows_.stride[operand], columns_.stride[operand]};
      start[operand] = buffers + operand * buffer_bytes();
      row_bytes[operand] = columns * itemsize;
      if (operand > 0) move_tile(operand, start[operand], strided[operand], rows, columns);
    }
    for (int64_t next = 0; next < (joined_ ? 1 : rows); ++next) {
      kernel_({start[0] + next * row_bytes[0],
               {start[1] + next * row_bytes[1], start[2] + next * row_bytes[2],
                start[3] + next * row_bytes[3]},
               joined_ ? rows * columns : columns,
               streaming_,
               repeated_,
               number_});
    }
    if (buffered_[0]) move_tile(0, buffers, strided[0], rows, columns);
  }

  // Fills an input's buffer, or empties the output's.
  void move_tile(int operand, char* buffer, Tile strided, int64_t rows, int64_t columns) const {
    const int itemsize = view(operand).itemsize();
    const int64_t run = folded_.depth > 0 ? folded_.levels[0].size : columns;
    if (folded_.depth > 0) strided.column_stride = folded_.levels[0].stride[operand];
    for (int64_t step = 0; step * run < columns; ++step) {
      const Tile dense{buffer + step * run * itemsize, columns, 1};
      Tile stepped = strided;
      stepped.data = static_cast<char*>(stepped.data) + folded_.at(step, 1).of[operand] * itemsize;
      copy_tile(operand == 0 ? stepped : dense, operand == 0 ? dense : stepped, rows, run,
                itemsize);
    }
  }

  const Elementwise& call_;
  RunKernel kernel_;
  Number number_;
  int operands_;
  Loop loop_;
  // The levels that the columns stand for, or none if they are just one.
  Loop folded_;
  Loop::Level columns_;
  Loop::Level rows_;
  int64_t tile_columns_;
  int64_t tile_rows_;
  bool buffered_[Loop::kOperands] = {};
  int repeated_ = 0;
  bool joined_;
  bool streaming_;
};

}  // namespace

void map(const Elementwise& call, RunKernel kernel, int64_t cost, int most_repeated,
         Number number) {
  const Loop loop = loop_of(call);
  static constexpr Loop::Level kOneStep{1, {}};
  const Loop::Level& only = loop.depth > 0 ? loop.levels[0] : kOneStep;
  // Choosing tiles would take longer than a small contiguous op itself.
  bool is_one_run =
      loop.depth == 1 && only.size <= kGrain && only.size * cost <= kGrain && only.stride[0] == 1;
  Run run{call.out.data(), {}, only.size, false, 0, number};
  for (int input = 0; input < call.input_count; ++input) {
    run.in[input] = call.inputs[input]->data();
    if (only.stride[input + 1] == 0 && __builtin_popcount(run.repeated) < most_repeated) {
      run.repeated |= 1 << input;
    } else {
      is_one_run = is_one_run && only.stride[input + 1] == 1;
    }
  }
  if (is_one_run) return kernel(run);
  const int64_t grain = kGrain / cost;
  const Mapper mapper(call, loop, kernel, grain, most_repeated, number);
  call.context.parallel_for(mapper.tile_count(), grain / mapper.tile_size(),
                            [&](int64_t begin, int64_t end) { mapper.run_tiles(begin, end); });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
