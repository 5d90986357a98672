// Turning pieces of a space into commands.
#pragma once

#include <vector>

#include "backend/gpu_common/schedule.h"
#include "backend/wgpu/shader.h"
#include "backend/wgpu/space.h"

namespace anydevice::wgpu {

// THREADS of common.wgsl.
inline constexpr int kThreads = 256;
// Work is counted in the multiply-adds that the slowest GPUs do meanwhile, at 50 billion a second.
// An elementwise op is allowed this many for each element.
inline constexpr int64_t kWorkPerElement = 256;

// The work of multiplying `rows` rows by one value of a matrix that has so many bytes for each. The
// slowest GPUs read about 10 GB a second.
constexpr int64_t streaming_work(int64_t rows, int64_t bytes) { return 5 * bytes + 2 * rows; }
// The same for one row and a quantized weight.
inline constexpr int64_t kWorkPerWeight = 6;

inline constexpr Shader kCopyShader{"copy", {"out", "x"}, 1, "map cast copy", Doubles::AsBits};

// Copying, `where`, `take` and `put` only move bits, so they use one dtype for all those of a size.
DType moved_as(DType dtype);

// The bits of a number in the type that `dtype` is computed in, as a shader's U64.
uint64_t real_bits(double value, DType dtype);

// How many workgroups give each of `items` a team of `width` threads.
constexpr int64_t groups_for(int64_t items, int64_t width = 1) {
  return ceil_div(items, kThreads / width);
}

// The width of a team that merges this many parts.
constexpr uint32_t merging_width(int64_t parts) {
  return static_cast<uint32_t>(
      lesser<int64_t>(kThreads, gpu::next_power_of_two(ceil_div(parts, 16))));
}

// Memory that one call uses for each of its pieces in turn. Dispatches run in order, so that is
// safe.
class Scratch {
 public:
  // Its earlier contents may be lost.
  Operand get(const Context& context, int64_t count, DType dtype);

 private:
  Location location_{};
  int64_t bytes_ = 0;
};

// `Options` of map.wgsl.
struct MapOptions {
  // The bits of each input that is a scalar, and one bit for each of those inputs.
  uint64_t scalars[3];
  uint32_t scalar_inputs;
  uint32_t packs;
  // Two words for the kernel's own use.
  uint32_t extra[2];

  void set_scalar(int input, uint64_t bits) {
    scalars[input] = bits;
    scalar_inputs |= 1U << input;
  }
};

struct CommandList {
  std::vector<Command> commands;
  std::vector<uint8_t> params;
};

class Launcher {
 public:
  Launcher(const Context& context, const Traits& traits);

  // Whether one binding reaches all of an operand.
  bool fits(const Space& space, int operand) const;
  // Whether a dispatch can have this operand: it fits, or a contiguous copy of it would.
  bool can_have(const Space& space, int operand) const {
    return space.elements_of(operand) <= most_elements || fits(space, operand);
  }

  // Adds one dispatch of the variant for `op`. `options` is the shader's `Options`. An operand
  // that cannot be bound is replaced by a contiguous copy, which is copied back if it is an output.
  template <class Options>
  void run(const Shader& shader, const Space& space, const Options& options, int64_t groups,
           int64_t work) {
    static_assert(sizeof options <= kOptionsBytes);
    run_with_copies({shader, op, &options, sizeof options, groups, work}, space);
  }

  // A shader of map.wgsl, on a space of any size. `cost` is the most work for an element, with a
  // copy's as 1.
  void map(const Shader& shader, Op op, const Space& space, MapOptions options = {},
           int64_t cost = 1);

  // Adds a command that is about a whole buffer.
  void add(Action action, Location buffer);

  const CommandList& list() const { return list_; }
  gpu::Limits limits() const;

  const Context& context;
  // The present node's, unless that uses another op's shaders.
  Op op{};
  QuantizedFormat format{};
  const Traits traits;
  // How many elements of each operand a dispatch should have. It is a power of two, and a binding
  // has 16 bytes for each.
  const int64_t most_elements;

  static constexpr size_t kOptionsBytes = 64;

 private:
  struct Job {
    const Shader& shader;
    Op op;
    const void* options;
    size_t options_bytes;
    int64_t groups;
    int64_t work;
  };

  void run_with_copies(const Job& job, const Space& space);
  void copy(const Space& to, const Space& from, int operand);
  void dispatch(const Job& job, const Space& space);

  CommandList list_;
  Scratch copies_[kMaxOperands];
};

}  // namespace anydevice::wgpu
