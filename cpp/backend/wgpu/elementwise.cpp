// Copies, casts, and the other ops that compute each element by itself.

#include <cmath>

#include "ops/comparison.h"
#include "backend/wgpu/launch.h"
#include "backend/wgpu/ops.h"

namespace anydevice::wgpu {
namespace {

// An elementwise call. Operand 0 is its output, and the others are its inputs.
struct Map {
  Space space;
  MapOptions options{};

  explicit Map(const Call& call) : space{Operand::of(call.outputs[0])} {
    for (int input = 0; input < call.input_count; ++input) {
      const TensorView& view = call.inputs[input];
      if (call.is_scalar(input)) options.set_scalar(input, call.scalar_bits(input));
      space.operands[space.operand_count++] =
          call.is_scalar(input) ? Operand::unused(view.dtype()) : Operand::of(view);
    }
    space.add(plan_elementwise(call.outputs[0], call.inputs, call.input_count));
  }

  // For operands whose bits are only moved.
  void as_bits(std::initializer_list<int> operands) {
    for (const int operand : operands)
      space.operands[operand].dtype = moved_as(space.operands[operand].dtype);
  }
};

// Sets the start and step of arange.wgsl, for the elements from number `first` to before `end`.
void set_sequence(MapOptions& options, const Call& call, int64_t first, int64_t end) {
  const DType dtype = call.outputs[0].dtype();
  const uint64_t step_bits = call.scalar_bits(1);
  options.scalars[0] = call.scalar_bits(0) + (is_float(dtype) ? 0 : first * step_bits);
  options.scalars[1] = step_bits;
  options.scalars[2] = __builtin_bit_cast(uint64_t, static_cast<double>(first));
  if (!is_float(dtype) || dtype == DType::Float64) return;
  // The device may lack float64, and float32 would lose digits. So these are counted in units of a
  // power of two, which is as small as lets an int64 hold them.
  const auto step = end - first > 1 ? __builtin_bit_cast(double, step_bits) : 0;
  const auto value = [&](int64_t at) {
    return static_cast<double>(at) * __builtin_bit_cast(double, step_bits) +
           __builtin_bit_cast(double, call.scalar_bits(0));
  };
  int power = 0;
  std::frexp(greater(std::abs(value(first)), std::abs(value(end - 1))), &power);
  power -= 61;
  options.scalars[0] = std::llround(std::ldexp(value(first), -power));
  options.scalars[1] = std::llround(std::ldexp(step, -power));
  options.extra[0] = power;
}

}  // namespace

void copy(const Call& call) {
  Map map(call);
  // A bool is not just moved, since any byte but 0 must become 1.
  const DType dtype = call.inputs[0].dtype();
  if (dtype == call.outputs[0].dtype() && dtype != DType::Bool) map.as_bits({0, 1});
  Launcher(call).map(Shader::Copy, call.op, map.space, map.options);
}

void zero(const Call& call) {
  ask(clear, Launcher(call).gpu, Location::of(call.outputs[0]).buffer);
}

void arange(const Call& call) {
  Launcher launcher(call);
  Space space{Operand::of(call.outputs[0])};
  space.add(Level{call.outputs[0].numel(), {1}});
  // Each piece is one dispatch, which counts from zero.
  const auto choose = [&](const Space& piece) {
    return piece.count() <= launcher.most_elements ? -1 : 0;
  };
  split(space, choose, [&](const Space& piece) {
    MapOptions options{};
    set_sequence(options, call, piece.levels[0].first, piece.levels[0].first + piece.count());
    launcher.map(Shader::Arange, call.op, piece, options);
  });
}

void unary(const Call& call) { Launcher(call).map(Shader::Unary, call.op, Map(call).space); }

void binary(const Call& call) {
  const DType dtype = call.outputs[0].dtype();
  auto [space, options] = Map(call);
  if (call.options.number_side >= 0) {
    space.operands[space.operand_count++] = Operand::unused(dtype);
    options.set_scalar(call.options.number_side, is_float(dtype)
                                                     ? real_bits(call.options.real, dtype)
                                                     : call.options.integer);
  }
  if (call.options.number_side == 0) space.swap_operands(1, 2);
  // These loop over the bits of a quotient or an exponent.
  const bool loops = call.op == Op::FloorDivide || call.op == Op::Remainder || call.op == Op::Pow;
  Launcher(call).map(Shader::Binary, call.op, space, options, loops ? 32 : 1);
}

void compare(const Call& call) {
  auto [space, options] = Map(call);
  const Comparison comparison = comparison_of(call.op);
  options.extra[0] = comparison.accepted;
  options.extra[1] = comparison.absolute ? 1 : 0;
  Launcher(call).map(Shader::Compare, Op::Equal, space, options);
}

void where(const Call& call) {
  Map map(call);
  map.as_bits({0, 2, 3});
  Launcher(call).map(Shader::Where, call.op, map.space, map.options);
}

void clip(const Call& call) {
  const Map map(call);
  Launcher(call).map(Shader::Clip, call.op, map.space, map.options);
}

}  // namespace anydevice::wgpu
