// Copies, casts, and tensors that are made from numbers.

#include "backend/cpu/kernels.h"
#include "backend/cpu/map.h"
#include "backend/cpu/span.h"
#include "ops/float8.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// Values that need two steps pass through a buffer of this many.
constexpr int64_t kStep = 512;

template <class T>
void move(const Run& run) {
  const Input<T> input(run.in[0], run.repeats(0));
  generate(static_cast<T*>(run.out), run.count, run.streaming,
           [in = input.reader()](int64_t i, auto width) { return in.at(i, width); });
}

// Only floats convert to and from these.
template <class T>
inline constexpr bool kIsNarrowFloat = kIsHalf<T> || kIsFloat8<T>;

template <class T>
inline constexpr bool kFitsInt32 = std::is_integral_v<T> && (sizeof(T) < 4 || kSame<T, int32_t>);

// Writes floats that round to any narrow float as the elements themselves would.
template <class From>
__attribute__((noinline)) void to_floats(const Run& run) {
  auto* out = static_cast<float*>(run.out);
  const auto* in = static_cast<const From*>(run.in[0]);
  const int64_t count = run.count;
  if constexpr (kIsHalf<From>) {
    generate(out, count, run.streaming,
             [in](int64_t i, auto width) { return load(in + i, width); });
  } else if constexpr (kIsFloat8<From>) {
    for (int64_t i = 0; i < count; ++i) write(out + i, from_float8(read<From>(in + i)));
  } else {
    for (int64_t i = 0; i < count; ++i) write(out + i, on_the_way_to_half(read<From>(in + i)));
  }
}

// As convert(), which the compiler does not turn into vector code.
template <class To, class From>
ANYDEVICE_INLINE auto saturate(Vec<From> x) {
  using V = Vec<From>;
  constexpr bool kExact = sizeof(To) < sizeof(From);
  // The largest float below 2^31.
  const V highest = splat<V>(kExact ? static_cast<From>(kHighest<To>) : From{0x1.fffffep30});
  const V within = min_or_second(highest, max_or_second(splat<V>(kLowest<To>), x));
  const auto whole = convert_lanes<int32_t>(x == x ? within : V{});
  if constexpr (kExact) {
    return whole;
  } else {
    return x > highest ? kHighest<int32_t> : whole;
  }
}

template <class To, class From>
__attribute__((noinline)) void cast(const Run& run) {
  auto* out = static_cast<To*>(run.out);
  const auto* in = static_cast<const From*>(run.in[0]);
  const int64_t count = run.count;
  if constexpr (kIsFloat<From> && !kIsHalf<From> && kFitsInt32<To>) {
    int64_t first = 0;
    if constexpr (kSame<From, float> && sizeof(To) == 1) {
      for (; first + 4 * kLanes<float> <= count; first += 4 * kLanes<float>) {
        Vec<int32_t> four[4];
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) {
          four[i] = saturate<To, From>(load(in + first + i * kLanes<float>));
          // The int8 with the same bits.
          if (!kIsSigned<To>) four[i] = (four[i] ^ 128) - 128;
        }
        write_as_int8(out + first, four);
      }
    }
    int32_t wholes[kStep];
    for (; first < count; first += kStep) {
      const int64_t length = lesser(kStep, count - first);
      int32_t* to = kSame<To, int32_t> ? reinterpret_cast<int32_t*>(out + first) : wholes;
      for_each_vector<From>(length, [=](int64_t i, auto width) {
        const auto saturated = saturate<To, From>(load(in + first + i, width));
        if constexpr (kSame<decltype(width), Part>) {
          write_first(to + i, saturated, width.count);
        } else {
          write(to + i, saturated);
        }
      });
      if constexpr (!kSame<To, int32_t>)
        cast<Wrapping<To>, int32_t>({out + first, {wholes}, length});
    }
  } else if constexpr (!kIsNarrowFloat<To> && !kIsNarrowFloat<From>) {
    for (int64_t i = 0; i < count; ++i) write(out + i, convert<To>(read<From>(in + i)));
  } else if constexpr (kSame<To, float>) {
    to_floats<From>(run);
  } else if constexpr (kIsHalf<To> && kSame<Compute<From>, float> && !kIsFloat8<From>) {
    generate(out, count, run.streaming,
             [in](int64_t i, auto width) { return load(in + i, width); });
  } else if constexpr (kSame<From, float>) {
    for (int64_t i = 0; i < count; ++i) write(out + i, to_float8<To>(read<float>(in + i)));
  } else {
    float floats[kStep];
    for (int64_t first = 0; first < count; first += kStep) {
      const int64_t length = lesser(kStep, count - first);
      to_floats<From>({floats, {in + first}, length});
      cast<To, float>({out + first, {floats}, length});
    }
  }
}

// T is double or uint64_t.
template <class T>
void count_from(const ArangeCall& call, DType dtype) {
  const TensorView& out = call.out;
  const T start = read<T>(call.start.data());
  const T step = read<T>(call.step.data());
  const RunKernel narrow = cast_kernel(out.dtype(), dtype);
  const bool is_direct = out.itemsize() == sizeof(T);
  call.context.parallel_for(out.numel(), kGrain, [&](int64_t begin, int64_t end) {
    alignas(kCacheLine) T values[kStep];
    for (int64_t first = begin; first < end; first += kStep) {
      const int64_t length = lesser(kStep, end - first);
      T* to = is_direct ? out.data<T>() + first : values;
      Vec<T> steps = count_up<Vec<T>>() + static_cast<T>(first);
      for_each_vector<T>(length, [&, start, step](int64_t i, auto width) {
        store(to + i, steps * step + start, width);
        steps += static_cast<T>(kLanes<T>);
      });
      if (!is_direct) narrow({out.data<char>() + first * out.itemsize(), {values}, length});
    }
  });
}

}  // namespace

RunKernel cast_kernel(DType to, DType from) {
  // Moving a bool makes every true byte a 1.
  if (to == from && to == DType::Bool) return move<Bool>;
  if (to == from) {
    return with_bits(itemsize_of(to),
                     [](auto tag) -> RunKernel { return move<typename decltype(tag)::type>; });
  }
  return with_any(to, [&](auto to_tag) {
    return with_any(from, [](auto from_tag) -> RunKernel {
      using To = typename decltype(to_tag)::type;
      using From = typename decltype(from_tag)::type;
      // An integer wraps to the same bits whether the result is signed or not.
      return cast<If<kIsFloat<Compute<From>>, To, Wrapping<To>>, From>;
    });
  });
}

void compute(const CopyCall& call) {
  const DType to = call.out.dtype();
  const DType from = call.x.dtype();
  map(elementwise(call, call.x), cast_kernel(to, from), 1, to == from ? 1 : 0);
}

void compute(const ZeroCall& call) {
  const TensorView& out = call.out;
  call.context.parallel_for(
      out.numel() * out.itemsize(), 8 * kGrain,
      [&](int64_t begin, int64_t end) { std::memset(out.data<char>() + begin, 0, end - begin); });
}

void compute(const ArangeCall& call) {
  if (is_float(call.out.dtype())) return count_from<double>(call, DType::Float64);
  count_from<uint64_t>(call, DType::UInt64);
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
