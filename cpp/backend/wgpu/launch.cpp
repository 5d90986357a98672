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

// Operands that lie in one buffer share a binding, if one reaches them all. Metal forbids binding
// memory twice where it is written, and wgpu a buffer that is both read-only and not.
struct Bindings {
  uint8_t owners[kMaxOperands];
  // What each owner's binding must reach.
  Bytes reach[kMaxOperands];
  // An operand that cannot be bound beside the others, or -1.
  int misfit = -1;

  Bindings(const Shader& shader, const Space& space, int64_t binding_bytes) {
    const auto fits = [=](Bytes bytes) {
      return bytes.end - binding_start(bytes, binding_bytes) <= binding_bytes;
    };
    for (int number = 0; number < shader.operand_count() && misfit < 0; ++number) {
      const size_t buffer = space.operands[number].start.buffer;
      owners[number] = buffer == 0 && shader.writes(number) ? kNoBinding : number;
      if (buffer == 0) continue;
      const Bytes own = reach[number] = space.bytes_of(number);
      if (!fits(own)) misfit = number;
      for (int other = 0; other < number && owners[number] == number; ++other) {
        if (space.operands[other].start.buffer != buffer || owners[other] != other) continue;
        const Bytes both{lesser(own.begin, reach[other].begin), greater(own.end, reach[other].end)};
        if (fits(both) && !shader.writes(number)) {
          owners[number] = other;
          reach[other] = both;
        } else if (shader.writes(other) || shader.writes(number)) {
          misfit = number;
        }
      }
    }
  }
};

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

// NOLINTBEGIN(misc-no-recursion): each copy takes one operand out of its buffer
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
    run_with_copies({shader, op, &options, sizeof options, groups_for(packs),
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
  const int operand = Bindings(job.shader, space, traits.binding_bytes).misfit;
  if (operand < 0) return dispatch(job, space);
  const DType dtype = space.operands[operand].dtype;
  const int64_t count = space.elements_of(operand);
  if (count * itemsize_of(dtype) > traits.binding_bytes) {
    fail(ErrorKind::InvalidArgument,
         "one step needs %" PRId64 " elements at once, but the device binds only %" PRId64 " bytes",
         count, traits.binding_bytes);
  }
  Space staged = space;
  staged.make_dense(operand, copies_[operand].get(context, count, dtype));
  // An output is copied too, since the dispatch may write only some of it.
  copy(staged, space, operand);
  run_with_copies(job, staged);
  if (job.shader.writes(operand)) copy(space, staged, operand);
}

// NOLINTEND(misc-no-recursion)

void Launcher::dispatch(const Job& job, const Space& space) {
  const Bindings bindings(job.shader, space, traits.binding_bytes);
  Command& command = list_.commands.emplace_back();
  command.variant = {&job.shader, job.op, {}, {}, job.op == op ? format : QuantizedFormat{}};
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

  for (int number = 0; number < job.shader.operand_count(); ++number) {
    const Operand& operand = space.operands[number];
    const uint8_t owner = command.variant.owners[number] = bindings.owners[number];
    command.variant.dtypes[number] = operand.dtype;
    int64_t start = 0;
    if (operand.start.buffer != 0) {
      // The operand fits in a binding, so its offsets there fit in 32 bits. A level of one step may
      // have a larger stride, which is only ever multiplied by 0.
      start = binding_start(bindings.reach[owner], traits.binding_bytes);
      params.starts[number] =
          static_cast<int32_t>((operand.start.offset - start) / itemsize_of(operand.dtype));
      for (int index = 0; index < space.depth; ++index) {
        params.levels[index][number] = static_cast<int32_t>(space.levels[index].stride[number]);
      }
    }
    if (owner != number) continue;
    command.bindings[command.binding_count++] = {operand.start.buffer, static_cast<uint64_t>(start),
                                                 job.shader.writes(number)};
  }

  command.params_start = list_.params.size();
  command.params_bytes = offsetof(Params, levels) + space.depth * sizeof params.levels[0];
  const auto* bytes = reinterpret_cast<const uint8_t*>(&params);
  list_.params.insert(list_.params.end(), bytes, bytes + command.params_bytes);
}

void Launcher::add(Action action, Location buffer) {
  Command& command = list_.commands.emplace_back();
  command.action = action;
  command.bindings[command.binding_count++] = {buffer.buffer, 0, true};
}

}  // namespace anydevice::wgpu
