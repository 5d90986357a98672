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
static_assert(offsetof(Params, levels) == 112 && sizeof(Params) <= 1024);

// Where an operand's binding starts. Bindings that start at 0 are the same from call to call, so
// their bind groups are reused.
int64_t binding_start(Bytes bytes, int64_t binding_bytes) {
  return bytes.end <= binding_bytes ? 0 : bytes.begin / kBindingAlignment * kBindingAlignment;
}

}  // namespace

uint64_t real_bits(double value, DType dtype) {
  if (dtype == DType::Float64) return __builtin_bit_cast(uint64_t, value);
  return __builtin_bit_cast(uint32_t, static_cast<float>(value));
}

Operand Scratch::get(const Call& call, int64_t count, DType dtype) {
  if (const int64_t bytes = count * itemsize_of(dtype); bytes > bytes_) {
    location_ = scratch_buffer(call.context, bytes, 1);
    bytes_ = bytes;
  }
  return {location_, dtype};
}

Launcher::Launcher(const Call& call)
    : call(call),
      op(call.op),
      gpu{call.context.device().type(), call.context.device().index()},
      traits(ask(open, gpu)),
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

void Launcher::map(Shader shader, Op op, const Space& space, MapOptions options, int64_t cost) {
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
  map(Shader::Copy, Op::Copy, both);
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
    staged.make_dense(operand, copies_[operand].get(call, count, dtype));
    // An output is copied too, since the dispatch may write only some of it.
    copy(staged, space, operand);
    copied[operand] = true;
  }
  dispatch(job, staged);
  for (int operand = 0; operand < output_count(job.shader); ++operand) {
    if (copied[operand]) copy(space, staged, operand);
  }
}

void Launcher::dispatch(const Job& job, const Space& space) {
  Variant variant{job.shader, job.op, {}};
  Params params;
  std::memset(&params, 0, offsetof(Params, levels) + space.depth * sizeof params.levels[0]);
  params.groups = static_cast<uint32_t>(job.groups);
  params.depth = space.depth;
  std::memcpy(params.options, job.options, job.options_bytes);
  for (int index = 0; index < space.depth; ++index) {
    params.levels[index][7] = static_cast<int32_t>(space.levels[index].size);
  }

  Binding bindings[2 * kMaxOperands];
  size_t binding_count = 0;
  for (int number = 0; number < operand_count(job.shader); ++number) {
    const Operand& operand = space.operands[number];
    variant.dtypes[number] = operand.dtype;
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
    bindings[binding_count++] = binding;
    if (number < output_count(job.shader)) bindings[binding_count++] = binding;
  }

  const rust::Slice<const Binding> bound(bindings, binding_count);
  const rust::Slice<const uint8_t> bytes(
      reinterpret_cast<const uint8_t*>(&params),
      offsetof(Params, levels) + space.depth * sizeof params.levels[0]);
  while (!ask(wgpu::dispatch, gpu, variant.key(), bound, bytes, params.groups, job.work)) {
    // The tests compile every listed variant for GPUs that they cannot run on.
    if (!variant.is_listed())
      fail(ErrorKind::Kernel, "there is no shader %s", variant.name().c_str());
    ask(compile, gpu, variant.key(), variant.name(), variant.source(traits.subgroup),
        binding_count);
  }
}

}  // namespace anydevice::wgpu
