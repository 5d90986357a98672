#include "backend/wgpu/launch.h"

#include <cinttypes>
#include <cstring>

namespace anydevice::wgpu {
namespace {

// Every device allows a binding to start at a multiple of this.
constexpr int64_t kBindingAlignment = 256;

// `Params` of common.wgsl. Only the levels in use are sent.
struct Params {
  uint32_t groups;
  uint32_t depth;
  alignas(16) char options[Launcher::kOptionsBytes];
  int32_t starts[8];
  int32_t levels[kMaxLevels][8];
};
// A level keeps its size after the strides of all the operands.
static_assert(kMaxOperands == 7 && offsetof(Params, levels) == 112 && sizeof(Params) <= 1024);

// Where an operand's binding starts. Bindings that start at 0 are the same from call to call, so
// their bind groups are reused.
int64_t binding_start(Bytes bytes, int64_t binding_bytes) {
  return bytes.end <= binding_bytes ? 0 : bytes.begin / kBindingAlignment * kBindingAlignment;
}

}  // namespace

DType moved_as(DType dtype) {
  const int size = itemsize_of(dtype);
  return size == 1   ? DType::UInt8
         : size == 2 ? DType::BFloat16
         : size == 4 ? DType::Int32
                     : DType::Int64;
}

uint64_t real_bits(double value, DType dtype) {
  if (dtype == DType::Float64) return __builtin_bit_cast(uint64_t, value);
  return __builtin_bit_cast(uint32_t, static_cast<float>(value));
}

Operand Scratch::get(const Context& context, int64_t count, DType dtype) {
  if (const int64_t bytes = count * itemsize_of(dtype); bytes > bytes_) {
    location_ = scratch_buffer(context, bytes, 1);
    bytes_ = bytes;
  }
  return {location_, dtype};
}

Launcher::Launcher(const Context& context, const Traits& traits)
    : context(context),
      traits(traits),
      most_elements(lesser(traits.binding_bytes / 16, traits.work / kWorkPerElement)) {}

gpu::Limits Launcher::limits() const {
  // wgpu does not say how large a GPU is, so this is a middling one.
  constexpr int64_t kBusyThreads = 1 << 16;
  return {traits.widest_subgroup, kThreads, kThreads, kBusyThreads, INT32_MAX};
}

bool Launcher::fits(const Space& space, int operand) const {
  if (space.operands[operand].start.buffer == 0) return true;
  const Bytes bytes = space.bytes_of(operand);
  return bytes.end - binding_start(bytes, traits.binding_bytes) <= traits.binding_bytes;
}

void Launcher::map(const Shader& shader, Op op, const Space& space, MapOptions options,
                   int64_t cost) {
  const auto choose = [&](const Space& piece) {
    bool small = piece.count() <= most_elements / cost;
    for (int operand = 0; operand < piece.operand_count; ++operand)
      small = small && fits(piece, operand);
    return small ? -1 : piece.widest_level(0, piece.depth);
  };
  split(space, choose, [&](const Space& piece) {
    const int64_t packs = ceil_div(piece.levels[0].size, 4) * piece.count(1);
    options.packs = packs;
    dispatch({shader, op, &options, sizeof options, groups_for(packs),
              piece.count() * cost * kWorkPerElement},
             piece);
  });
}

// Copies an operand between two spaces that have the same levels.
void Launcher::copy(const Space& to, const Space& from, int operand) {
  const DType dtype = moved_as(from.operands[operand].dtype);
  Space both{{to.operands[operand].start, dtype}, {from.operands[operand].start, dtype}};
  for (int index = 0; index < from.depth; ++index) {
    const Level& level = from.levels[index];
    if (level.size > 1 && level.stride[operand] != 0) {
      both.add(Level{level.size, {to.levels[index].stride[operand], level.stride[operand]}});
    }
  }
  map(kCopyShader, Op::Copy, both);
}

void Launcher::run_with_copies(const Job& job, const Space& space) {
  Space staged = space;
  bool copied[kMaxOperands] = {};
  for (int operand = 0; operand < space.operand_count; ++operand) {
    if (fits(space, operand)) continue;
    const DType dtype = space.operands[operand].dtype;
    const int64_t count = space.elements_of(operand);
    if (count * itemsize_of(dtype) > traits.binding_bytes) {
      fail(ErrorKind::InvalidArgument,
           "one step needs %" PRId64 " elements at once, but the device binds only %" PRId64
           " bytes",
           count, traits.binding_bytes);
    }
    staged.make_dense(operand, copies_[operand].get(context, count, dtype));
    // An output is copied too, since the dispatch may write only some of it.
    copy(staged, space, operand);
    copied[operand] = true;
  }
  dispatch(job, staged);
  for (int operand = 0; operand < job.shader.output_count; ++operand) {
    if (copied[operand]) copy(space, staged, operand);
  }
}

void Launcher::dispatch(const Job& job, const Space& space) {
  const int operands = job.shader.operand_count();
  if (operands + job.shader.output_count > kMaxBindings)
    fail(ErrorKind::Kernel, "the shader %s has too many bindings", job.shader.name);
  Command& command = list_.commands.emplace_back();
  command.variant = {&job.shader, job.op, {}};
  command.work = job.work;
  command.groups = static_cast<uint32_t>(job.groups);
  Params params;
  std::memset(&params, 0, offsetof(Params, levels) + space.depth * sizeof params.levels[0]);
  params.groups = command.groups;
  params.depth = space.depth;
  std::memcpy(params.options, job.options, job.options_bytes);
  for (int index = 0; index < space.depth; ++index) {
    params.levels[index][kMaxOperands] = static_cast<int32_t>(space.levels[index].size);
  }

  for (int number = 0; number < operands; ++number) {
    const Operand& operand = space.operands[number];
    command.variant.dtypes[number] = operand.dtype;
    int64_t start = 0;
    if (operand.start.buffer != 0) {
      // The operand fits in a binding, so its offsets there fit in 32 bits. A level of one step may
      // have a larger stride, which is only ever multiplied by 0.
      start = binding_start(space.bytes_of(number), traits.binding_bytes);
      params.starts[number] =
          static_cast<int32_t>((operand.start.offset - start) / itemsize_of(operand.dtype));
      for (int index = 0; index < space.depth; ++index) {
        params.levels[index][number] = static_cast<int32_t>(space.levels[index].stride[number]);
      }
    }
    const Binding binding{operand.start.buffer, static_cast<uint64_t>(start)};
    command.bindings[command.binding_count++] = binding;
    if (number < job.shader.output_count) command.bindings[command.binding_count++] = binding;
  }

  command.params_start = list_.params.size();
  command.params_bytes = offsetof(Params, levels) + space.depth * sizeof params.levels[0];
  const auto* bytes = reinterpret_cast<const uint8_t*>(&params);
  list_.params.insert(list_.params.end(), bytes, bytes + command.params_bytes);
}

void Launcher::add(Action action, Location buffer) {
  Command& command = list_.commands.emplace_back();
  command.action = action;
  command.bindings[command.binding_count++] = {buffer.buffer, 0};
}

}  // namespace anydevice::wgpu
