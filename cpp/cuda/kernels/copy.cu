// Copies and casts.

#include "cuda/kernels/map.cuh"

namespace anydevice::cuda {

template <class T>
ANYDEVICE_INLINE void move(const MapParams& p) {
  for_each_index(p.packs, [&](int64_t pack) {
    const Place<kPack<T>> place(p, pack);
    place.store(place.template load<T>(1));
  });
}

// A cast goes through the one of float, double and int64 that holds its source exactly.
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
    if constexpr (kIsHalf<To>) {
      place.store(each(pack, [](Hub x) { return narrow<To>(on_the_way_to_half(x)); }));
    } else {
      place.store(each(pack, [](Hub x) { return convert<To>(x); }));
    }
  }

  ANYDEVICE_INLINE Pack<Hub, kCount> read(DType from) const {
    if constexpr (kSame<Hub, double>) {
      return read<double>();
    } else if constexpr (kSame<Hub, float>) {
      if (from == DType::Float16) return read<Float16>();
      return from == DType::BFloat16 ? read<BFloat16>() : read<float>();
    } else {
      if (from == DType::Bool) return read<Bool>();
      if (from == DType::UInt8) return read<uint8_t>();
      if (from == DType::Int8) return read<int8_t>();
      return from == DType::Int32 ? read<int32_t>() : read<int64_t>();
    }
  }

  ANYDEVICE_INLINE void write(DType to, const Pack<Hub, kCount>& pack) const {
    switch (to) {
      case DType::Bool:
        return write<Bool>(pack);
      case DType::UInt8:
        return write<uint8_t>(pack);
      case DType::Int8:
        return write<int8_t>(pack);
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
    step.write(p.to, step.read(p.from));
  });
}

#define ANYDEVICE_DEFINE(suffix, T) \
  ANYDEVICE_KERNEL(move_##suffix, kThreads, MapParams) { move<T>(p); }
ANYDEVICE_SIZES(ANYDEVICE_DEFINE)

ANYDEVICE_KERNEL(cast_f32, kThreads, MapParams) { cast<float>(p); }
ANYDEVICE_KERNEL(cast_f64, kThreads, MapParams) { cast<double>(p); }
ANYDEVICE_KERNEL(cast_i64, kThreads, MapParams) { cast<int64_t>(p); }

}  // namespace anydevice::cuda
