// Copies, casts, zeros and elementwise ops.

#include "wgpu/launch.h"
#include "wgpu/ops.h"

namespace anydevice::wgpu {

void copy(const Call& call) {
  Space space{Operand::of(call.outputs[0]), Operand::of(call.inputs[0])};
  space.add(plan_elementwise(call.outputs[0], call.inputs, 1));
  // A bool is not just moved, since any byte but 0 must become 1.
  if (const DType dtype = call.inputs[0].dtype();
      dtype == call.outputs[0].dtype() && dtype != DType::Bool) {
    space.operands[0].dtype = space.operands[1].dtype = moved_as(dtype);
  }
  Launcher(call).map(Shader::Copy, call.op, space);
}

void zero(const Call& call) {
  ask(clear, Launcher(call).gpu, Location::of(call.outputs[0]).buffer);
}

void unary(const Call& call) {
  Space space{Operand::of(call.outputs[0]), Operand::of(call.inputs[0])};
  space.add(plan_elementwise(call.outputs[0], call.inputs, 1));
  Launcher(call).map(Shader::Unary, call.op, space);
}

void binary(const Call& call) {
  const DType dtype = call.outputs[0].dtype();
  const Operand second =
      call.input_count > 1 ? Operand::of(call.inputs[1]) : Operand::unused(dtype);
  Space space{Operand::of(call.outputs[0]), Operand::of(call.inputs[0]), second};
  space.add(plan_elementwise(call.outputs[0], call.inputs, call.input_count));
  if (call.options.number_side == 0) {
    std::swap(space.operands[1], space.operands[2]);
    for (int index = 0; index < space.depth; ++index) {
      std::swap(space.levels[index].stride[1], space.levels[index].stride[2]);
    }
  }
  const uint64_t number =
      dtype >= DType::Float16 ? real_bits(call.options.real, dtype) : call.options.integer;
  Launcher(call).map(Shader::Binary, call.op, space, number);
}

}  // namespace anydevice::wgpu
