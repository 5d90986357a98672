// Copies, casts and zeros.

#include "cpu/kernels.h"
#include "cpu/map.h"
#include "cpu/span.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

template <class T>
void move(const Run& run) {
  const auto* in = static_cast<const T*>(run.in[0]);
  generate(static_cast<T*>(run.out), run.count, run.streaming,
           [in](int64_t i, auto width) { return load(in + i, width); });
}

template <class To, class From>
void cast(const Run& run) {
  auto* out = static_cast<To*>(run.out);
  const auto* in = static_cast<const From*>(run.in[0]);
  const int64_t count = run.count;
  if constexpr (!kIsHalf<To> && !kIsHalf<From>) {
    for (int64_t i = 0; i < count; ++i) write(out + i, convert<To>(read<From>(in + i)));
  } else if constexpr (kSame<Compute<To>, Compute<From>>) {
    generate(out, count, run.streaming,
             [in](int64_t i, auto width) { return load(in + i, width); });
  } else {
    // Only floats convert to and from halves.
    constexpr int64_t kStep = 512;
    float floats[kStep];
    for (int64_t first = 0; first < count; first += kStep) {
      const int64_t length = lesser(kStep, count - first);
      if constexpr (kIsHalf<From>) {
        cast<float, From>({floats, {in + first}, length});
      } else {
        for (int64_t i = 0; i < length; ++i) {
          floats[i] = on_the_way_to_half(read<From>(in + first + i));
        }
      }
      cast<To, float>({out + first, {floats}, length});
    }
  }
}

RunKernel copy_kernel(const TensorView& out, const TensorView& in) {
  // A bool is cast even to a bool, which makes every true byte a 1.
  if (out.dtype() == in.dtype() && in.dtype() != DType::Bool) {
    return with_bits(in.itemsize(),
                     [](auto tag) -> RunKernel { return move<typename decltype(tag)::type>; });
  }
  return with_any(out.dtype(), [&](auto to) {
    return with_any(in.dtype(), [](auto from) -> RunKernel {
      return cast<typename decltype(to)::type, typename decltype(from)::type>;
    });
  });
}

}  // namespace

void copy(const Call& call) { map(call, copy_kernel(call.outputs[0], call.inputs[0]), 1); }

void zero(const Call& call) {
  const TensorView& out = call.outputs[0];
  call.context.parallel_for(
      out.numel() * out.itemsize(), 8 * kGrain,
      [&](int64_t begin, int64_t end) { std::memset(out.data<char>() + begin, 0, end - begin); });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
