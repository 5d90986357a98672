// Copies, casts and `arange`.

#include "backend/cuda/kernels/map.cuh"

namespace anydevice::cuda {

template <class T>
ANYDEVICE_INLINE void move(const MapParams& p) {
  for_each_index(p.packs, [&](int64_t pack) {
    const Place<kPack<T>> place(p, pack);
    place.store(place.template load_or_repeat<T>(1));
  });
}

// A block reads a tile along the input and writes it along the output, so that neighbouring threads
// always use neighbouring addresses.
template <class T>
ANYDEVICE_INLINE void transpose(const TransposeParams& p) {
  constexpr int kSide = kTransposeTile;
  constexpr int kLinesAtOnce = kThreads / kSide;
  // The padding puts a column in different banks.
  __shared__ T tile[kSide][kSide + greater<int>(1, 4 / sizeof(T))];
  const int own = threadIdx.x % kSide;
  const int first_line = threadIdx.x / kSide;
  const int64_t across = ceil_div(p.along_out.size, kSide);
  const int64_t down = ceil_div(p.along_in.size, kSide);
  for (int64_t item = blockIdx.x; item < p.others.count() * down * across; item += gridDim.x) {
    const Loop::Offsets at = p.others.at(item / across / down);
    const int64_t row = item / across % down * kSide;
    const int64_t column = item % across * kSide;
    const int rows = static_cast<int>(lesser<int64_t>(kSide, p.along_in.size - row));
    const int columns = static_cast<int>(lesser<int64_t>(kSide, p.along_out.size - column));
    const T* in = static_cast<const T*>(p.in) + at.of[1] + row + lesser(own, rows - 1);
    T* out = static_cast<T*>(p.out) + at.of[0] + column + own;
#pragma unroll
    for (int turn = 0; turn < kSide; turn += kLinesAtOnce) {
      const int line = turn + first_line;
      tile[line][own] = in[(column + lesser(line, columns - 1)) * p.along_out.stride[1]];
    }
    __syncthreads();
#pragma unroll
    for (int turn = 0; turn < kSide; turn += kLinesAtOnce) {
      const int line = turn + first_line;
      if (line < rows && own < columns) out[(row + line) * p.along_in.stride[0]] = tile[own][line];
    }
    __syncthreads();
  }
}

// A cast goes through the one of float, double, int64 and uint64 that holds its source exactly.
template <class Hub>
struct Cast {
  static constexpr int kCount = kCastPack<Hub>;
  Place<kCount> place;

  template <class From>
  ANYDEVICE_INLINE Pack<Hub, kCount> read() const {
    return each(place.template load<From>(1), [](From x) { return convert<Hub>(widen(x)); });
  }

  template <class To>
  ANYDEVICE_INLINE void write(const Pack<Hub, kCount>& pack) const {
    if constexpr (kIsHalf<To> || kIsFloat8<To>) {
      place.store(each(pack, [](Hub x) { return narrow<To>(on_the_way_to_half(x)); }));
    } else {
      place.store(each(pack, [](Hub x) { return convert<To>(x); }));
    }
  }

  ANYDEVICE_INLINE Pack<Hub, kCount> read(const MapParams& p) const {
    if constexpr (kSame<Hub, float>) {
      if (p.from == DType::Float16) return read<Float16>();
      if (p.from == DType::Float8E4M3Fn) return read<Float8E4M3Fn>();
      if (p.from == DType::Float8E5M2) return read<Float8E5M2>();
      return p.from == DType::BFloat16 ? read<BFloat16>() : read<float>();
    } else if constexpr (kSame<Hub, int64_t>) {
      return place.template read<AnyInteger>(1);
    } else {
      return read<Hub>();
    }
  }

  // The values of `arange`, whose start and step are scalars of type Hub.
  ANYDEVICE_INLINE Pack<Hub, kCount> count(const MapParams& p) const {
    Wrapping<Hub> start;
    Wrapping<Hub> step;
    memcpy(&start, &p.scalar[1], sizeof start);
    memcpy(&step, &p.scalar[2], sizeof step);
    Pack<Hub, kCount> values;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      values.of[i] =
          static_cast<Hub>(static_cast<Wrapping<Hub>>(place.column() + i) * step + start);
    }
    return values;
  }

  ANYDEVICE_INLINE void write(DType to, const Pack<Hub, kCount>& pack) const {
    switch (to) {
      case DType::Bool:
        return write<Bool>(pack);
      case DType::UInt8:
        return write<uint8_t>(pack);
      case DType::Int8:
        return write<int8_t>(pack);
      case DType::Int16:
        return write<int16_t>(pack);
      case DType::UInt16:
        return write<uint16_t>(pack);
      case DType::UInt32:
        return write<uint32_t>(pack);
      case DType::UInt64:
        return write<uint64_t>(pack);
      case DType::Float8E4M3Fn:
        return write<Float8E4M3Fn>(pack);
      case DType::Float8E5M2:
        return write<Float8E5M2>(pack);
      case DType::Int32:
        return write<int32_t>(pack);
      case DType::Int64:
        return write<int64_t>(pack);
      case DType::Float16:
        return write<Float16>(pack);
      case DType::BFloat16:
        return write<BFloat16>(pack);
      case DType::Float32:
        return write<float>(pack);
      case DType::Float64:
        return write<double>(pack);
    }
  }
};

template <class Hub>
ANYDEVICE_INLINE void cast(const MapParams& p) {
  for_each_index(p.packs, [&](int64_t pack) {
    const Cast<Hub> step{{p, pack}};
    step.write(p.to, p.op == Op::Arange ? step.count(p) : step.read(p));
  });
}

#define ANYDEVICE_DEFINE(suffix, T)                                    \
  ANYDEVICE_KERNEL(move_##suffix, kThreads, MapParams) { move<T>(p); } \
  ANYDEVICE_KERNEL(transpose_##suffix, kThreads, TransposeParams) { transpose<T>(p); }
ANYDEVICE_SIZES(ANYDEVICE_DEFINE)

ANYDEVICE_KERNEL(cast_f32, kThreads, MapParams) { cast<float>(p); }
ANYDEVICE_KERNEL(cast_f64, kThreads, MapParams) { cast<double>(p); }
ANYDEVICE_KERNEL(cast_i64, kThreads, MapParams) { cast<int64_t>(p); }
ANYDEVICE_KERNEL(cast_u64, kThreads, MapParams) { cast<uint64_t>(p); }

ANYDEVICE_KERNEL(upload, kThreads, UploadParams) {
  for_each_index(p.count, [&](int64_t i) { p.to[i] = p.bytes[i]; });
}

}  // namespace anydevice::cuda
