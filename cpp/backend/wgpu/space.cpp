#include "backend/wgpu/space.h"

#include <algorithm>

namespace anydevice::wgpu {

Space::Space(std::initializer_list<Operand> given) : operand_count(static_cast<int>(given.size())) {
  std::copy(given.begin(), given.end(), operands);
}

void Space::add(const Loop& loop) {
  for (int index = 0; index < greater(1, loop.depth); ++index) {
    const Loop::Level level = loop.level(index);
    add(Level{level.size, {level.stride[0], level.stride[1], level.stride[2], level.stride[3]}});
  }
}

int64_t Space::count(int first, int end) const {
  int64_t steps = 1;
  for (int index = first; index < end; ++index) steps *= levels[index].size;
  return steps;
}

Loop Space::loop(int first, int end) const {
  Loop loop;
  for (int index = first; index < end; ++index) {
    const int64_t* stride = levels[index].stride;
    loop.levels[loop.depth++] = {levels[index].size, {stride[0], stride[1], stride[2], stride[3]}};
  }
  return loop;
}

int64_t Space::elements_of(int operand) const {
  int64_t elements = 1;
  for (int index = 0; index < depth; ++index) {
    if (levels[index].stride[operand] != 0) elements *= levels[index].size;
  }
  return elements;
}

Bytes Space::bytes_of(int operand) const {
  const int itemsize = itemsize_of(operands[operand].dtype);
  const auto start = static_cast<int64_t>(operands[operand].start.offset);
  Bytes bytes{start, start + itemsize};
  for (int index = 0; index < depth; ++index) {
    const int64_t steps = greater<int64_t>(0, levels[index].size - 1);
    const int64_t reach = steps * levels[index].stride[operand] * itemsize;
    (reach < 0 ? bytes.begin : bytes.end) += reach;
  }
  return bytes;
}

Space Space::narrow(int level, int64_t first, int64_t size) const {
  Space piece = *this;
  piece.levels[level].size = size;
  piece.levels[level].first += first;
  for (int index = 0; index < operand_count; ++index) {
    Operand& operand = piece.operands[index];
    operand.start.offset += first * levels[level].stride[index] * itemsize_of(operand.dtype);
  }
  return piece;
}

void Space::swap_operands(int a, int b) {
  std::swap(operands[a], operands[b]);
  for (int index = 0; index < depth; ++index)
    std::swap(levels[index].stride[a], levels[index].stride[b]);
}

void Space::make_dense(int operand, Operand replacement, int64_t padding) {
  operands[operand] = replacement;
  int64_t stride = 1;
  for (int index = 0; index < depth; ++index) {
    Level& level = levels[index];
    if (level.stride[operand] != 0) {
      level.stride[operand] = stride;
      stride *= level.size;
    }
    if (index == 0) stride += padding;
  }
}

int Space::outermost_level(int first, int end) const {
  for (int index = end - 1; index >= first; --index) {
    if (levels[index].size > 1) return index;
  }
  return -1;
}

int Space::widest_level(int first, int end) const {
  int widest = -1;
  int64_t most = -1;
  for (int index = first; index < end; ++index) {
    for (int operand = 0; operand < operand_count && levels[index].size > 1; ++operand) {
      const int64_t reach = (levels[index].size - 1) * magnitude(levels[index].stride[operand]) *
                            itemsize_of(operands[operand].dtype);
      if (reach >= most) {
        widest = index;
        most = reach;
      }
    }
  }
  return widest;
}

}  // namespace anydevice::wgpu
