// Copies, casts, and the other ops that compute each element by itself.

#include <cmath>

#include "backend/wgpu/ops.h"
#include "ops/comparison.h"
#include "ops/fused.h"

namespace anydevice::wgpu {
namespace {

constexpr Shader kArangeShader{"arange", {"out"}, 1, "map cast arange"};
constexpr Shader kUnaryShader{
    "unary", {"out", "x"}, 1, "map elementary computed sine unary_functions unary"};
constexpr Shader kBinaryShader{
    "binary",
    {"out", "a", "b"},
    1,
    "map cast elementary computed division power binary_functions binary"};
constexpr Shader kRareUnaryShader{
    "rare_unary", {"out", "x"}, 1, "map elementary computed sine rare unary"};
constexpr Shader kRareBinaryShader{
    "rare_binary", {"out", "a", "b"}, 1, "map cast elementary computed sine rare binary"};
constexpr Shader kChainShader{
    "chain",
    {"out", "x", "y", "z"},
    1,
    "map cast elementary computed sine division power unary_functions binary_functions chain"};
constexpr Shader kCompareShader{"compare", {"out", "a", "b"}, 1, "map compare"};
constexpr Shader kWhereShader{"where", {"out", "condition", "a", "b"}, 1, "map where"};
constexpr Shader kClipShader{"clip", {"out", "x", "low", "high"}, 1, "map clip"};

// An elementwise call. Operand 0 is its output, and the others are its inputs.
struct Map {
  Space space;
  MapOptions options{};

  explicit Map(const Elementwise& call) : space{Operand::of(call.out)} {
    for (int input = 0; input < call.input_count; ++input) {
      const TensorView& view = *call.inputs[input];
      if (Scalar::is(view)) options.set_scalar(input, Scalar::bits_of(view));
      space.operands[space.operand_count++] =
          Scalar::is(view) ? Operand::unused(view.dtype()) : Operand::of(view);
    }
    space.add(loop_of(call));
  }

  // For operands whose bits are only moved.
  void as_bits(std::initializer_list<int> operands) {
    for (const int operand : operands)
      space.operands[operand].dtype = moved_as(space.operands[operand].dtype);
  }
};

// Sets the start and step of arange.wgsl, for the elements from number `first` to before `end`.
void set_sequence(MapOptions& options, const ArangeCall& call, int64_t first, int64_t end) {
  const DType dtype = call.out.dtype();
  const uint64_t step_bits = Scalar::bits_of(call.step);
  options.scalars[0] = Scalar::bits_of(call.start) + (is_float(dtype) ? 0 : first * step_bits);
  options.scalars[1] = step_bits;
  options.scalars[2] = __builtin_bit_cast(uint64_t, static_cast<double>(first));
  if (!is_float(dtype) || dtype == DType::Float64) return;
  // The device may lack float64, and float32 would lose digits. So these are counted in units of a
  // power of two, which is as small as lets an int64 hold them.
  const auto step = end - first > 1 ? __builtin_bit_cast(double, step_bits) : 0;
  const auto value = [&](int64_t at) {
    return static_cast<double>(at) * __builtin_bit_cast(double, step_bits) +
           __builtin_bit_cast(double, Scalar::bits_of(call.start));
  };
  int power = 0;
  std::frexp(greater(std::abs(value(first)), std::abs(value(end - 1))), &power);
  power -= 61;
  options.scalars[0] = std::llround(std::ldexp(value(first), -power));
  options.scalars[1] = std::llround(std::ldexp(step, -power));
  options.extra[0] = power;
}

// The comparison is an argument, so one op's variants serve them all.
void compare(Launcher& launcher, const Elementwise& call) {
  auto [space, options] = Map(call);
  const Comparison comparison = comparison_of(call.op);
  options.extra[0] = comparison.accepted;
  options.extra[1] = comparison.absolute ? 1 : 0;
  launcher.map(kCompareShader, Op::Equal, space, options);
}

}  // namespace

void compute(Launcher& launcher, const CopyCall& call) {
  Map map(elementwise(call, call.x));
  // A bool is not just moved, since any byte but 0 must become 1.
  const DType dtype = call.x.dtype();
  if (dtype == call.out.dtype() && dtype != DType::Bool) map.as_bits({0, 1});
  launcher.map(kCopyShader, call.op, map.space, map.options);
}

void compute(Launcher& launcher, const ZeroCall& call) {
  launcher.add(Action::Clear, Location::of(call.out));
}

void compute(Launcher& launcher, const ArangeCall& call) {
  Space space{Operand::of(call.out)};
  space.add(Level{call.out.numel(), {1}});
  // Each piece is one dispatch, which counts from zero.
  const auto choose = [&](const Space& piece) {
    return piece.count() <= launcher.most_elements ? -1 : 0;
  };
  split(space, choose, [&](const Space& piece) {
    MapOptions options{};
    set_sequence(options, call, piece.levels[0].first, piece.levels[0].first + piece.count());
    launcher.map(kArangeShader, call.op, piece, options);
  });
}

void compute(Launcher& launcher, const UnaryCall& call) {
  launcher.map(is_rare(call.op) ? kRareUnaryShader : kUnaryShader, call.op,
               Map(elementwise(call, call.x)).space);
}

void compute(Launcher& launcher, const BinaryCall& call) {
  auto [space, options] = Map(elementwise(call, call.a, call.b));
  // A number may have a dtype of its own, for which the shader needs no variant.
  space.operands[1].dtype = space.operands[2].dtype = call.out.dtype();
  // These loop over the bits of a quotient or an exponent.
  const bool loops = call.op == Op::FloorDivide || call.op == Op::Remainder || call.op == Op::Pow;
  launcher.map(is_rare(call.op) ? kRareBinaryShader : kBinaryShader, call.op, space, options,
               loops ? 32 : 1);
}

void compute(Launcher& launcher, const ChainCall& call) {
  auto [space, options] = Map(elementwise(call));
  while (space.operand_count < kChainShader.operand_count())
    space.operands[space.operand_count++] = Operand::unused(DType::Float32);
  options.scalars[0] = call.first_numbers;
  options.scalars[1] = call.last_numbers;
  options.scalars[2] = call.links;
  launcher.map(kChainShader, call.op, space, options, 2);
}

void compute(Launcher& launcher, const CompareCall& call) {
  compare(launcher, elementwise(call, call.a, call.b));
}

void compute(Launcher& launcher, const ClassifyCall& call) {
  compare(launcher, elementwise(call, call.x, call.infinity));
}

void compute(Launcher& launcher, const WhereCall& call) {
  Map map(elementwise(call, call.condition, call.a, call.b));
  map.as_bits({0, 2, 3});
  launcher.map(kWhereShader, call.op, map.space, map.options);
}

void compute(Launcher& launcher, const ClipCall& call) {
  const Map map(elementwise(call, call.x, call.min, call.max));
  launcher.map(kClipShader, call.op, map.space, map.options);
}

}  // namespace anydevice::wgpu
