// Gathering and scattering along one axis by a tensor of indices.

#include "backend/cpu/kernels.h"
#include "backend/cpu/span.h"
#include "backend/cpu/tile.h"
#include "ops/loops.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// Where one index's slice lies, in elements.
struct Move {
  int64_t to;
  int64_t from;
};

// How many indices are turned into moves at a time.
constexpr int64_t kBatch = 512;

// Turns `count` indices, from number `first`, into moves. Each is checked as it is read, so another
// thread that changes one cannot cause a stray read.
template <class Index>
void resolve_as(Move* moves, const TakeCall& call, const TakeLoops& loops, int64_t first,
                int64_t count) {
  const Loop::Level line = loops.indices.level(0);
  const int64_t size = loops.axis_size;
  const int64_t stride = loops.axis_stride;
  const auto* indices = call.indices.data<const Index>();
  for (int64_t done = 0; done < count;) {
    const Loop::Offsets at = loops.indices.at(first + done);
    const int64_t length = lesser(count - done, line.size - (first + done) % line.size);
    for (int64_t i = 0; i < length; ++i) {
      auto index = static_cast<int64_t>(read<Index>(indices + at.of[2] + i * line.stride[2]));
      // This stops the compiler from reading the index again after the check.
      asm("" : "+r"(index));
      if (index < -size || index >= size) fail_bad_index(index, indexing(call));
      moves[done + i] = {
          at.of[0] + i * line.stride[0],
          at.of[1] + i * line.stride[1] + (index < 0 ? index + size : index) * stride};
    }
    done += length;
  }
}

void resolve(Move* moves, const TakeCall& call, const TakeLoops& loops, int64_t first,
             int64_t count) {
  const bool narrow = call.indices.dtype() == DType::Int32;
  (narrow ? resolve_as<int32_t> : resolve_as<int64_t>)(moves, call, loops, first, count);
}

// Whether `count` contiguous indices are all in range.
template <class Index>
bool all_in_range(const Index* indices, int64_t count, int64_t size) {
  const auto last = static_cast<Index>(lesser<int64_t>(size - 1, kHighest<Index>));
  Signed<Vec<Index>> bad{};
  for_each_vector<Index>(count, [&](int64_t i, auto width) {
    const Vec<Index> index = load(indices + i, width);
    bad |= (index ^ (index < 0)) > last;
  });
  return !any(bad);
}

// Fails for the first index that is out of range. If there is only one batch, its moves are
// left in `moves`.
void check_indices(Move* moves, const TakeCall& call, const TakeLoops& loops) {
  const int64_t count = loops.indices.count();
  const TensorView& indices = call.indices;
  if (count > kBatch && loops.indices.depth == 1 && loops.indices.levels[0].stride[2] == 1) {
    bool all_good = true;
    call.context.parallel_for(count, 2 * kGrain, [&](int64_t begin, int64_t end) {
      const bool good =
          indices.dtype() == DType::Int32
              ? all_in_range(indices.data<int32_t>() + begin, end - begin, loops.axis_size)
              : all_in_range(indices.data<int64_t>() + begin, end - begin, loops.axis_size);
      if (!good) __atomic_store_n(&all_good, false, __ATOMIC_RELAXED);
    });
    if (all_good) return;
  }
  for (int64_t first = 0; first < count; first += kBatch) {
    resolve(moves, call, loops, first, lesser(kBatch, count - first));
  }
}

// A slice of kBytes to twice that is two moves, which may overlap.
template <int kBytes>
ANYDEVICE_INLINE void move_short(void* to, const void* from, int64_t bytes) {
  std::memcpy(to, from, kBytes);
  if (bytes == kBytes) return;
  std::memcpy(static_cast<char*>(to) + bytes - kBytes,
              static_cast<const char*>(from) + bytes - kBytes, kBytes);
}

// For contiguous slices of a few bytes, which take less time to move than a Move does to make.
template <class Index, int kBytes>
void gather_short(char* out, const char* x, const TakeCall& call, const TakeLoops& loops,
                  int64_t first, int64_t count) {
  const Loop::Level line = loops.indices.level(0);
  const int64_t itemsize = call.x.itemsize();
  const int64_t bytes = loops.inner.count() * itemsize;
  const int64_t size = loops.axis_size;
  const int64_t stride = loops.axis_stride * itemsize;
  const auto* indices = call.indices.data<const Index>();
#pragma GCC unroll 2
  for (int64_t i = first; i < first + count; ++i) {
    auto index = static_cast<int64_t>(read<Index>(indices + i * line.stride[2]));
    asm("" : "+r"(index));
    const int64_t position = index + (size & index >> 63);
    if (static_cast<uint64_t>(position) >= static_cast<uint64_t>(size))
      fail_bad_index(index, indexing(call));
    move_short<kBytes>(out + i * line.stride[0] * itemsize, x + position * stride, bytes);
  }
}

using Gather = decltype(&gather_short<int32_t, 1>);

// Null unless the indices are evenly spaced, and the slices short and contiguous.
template <class Index>
Gather short_gather_for(const TakeLoops& loops, int itemsize) {
  constexpr Gather kByPower[] = {gather_short<Index, 1>,  gather_short<Index, 2>,
                                 gather_short<Index, 4>,  gather_short<Index, 8>,
                                 gather_short<Index, 16>, gather_short<Index, 32>};
  const Loop::Level columns = loops.inner.level(0);
  const bool contiguous =
      loops.inner.depth == 0 ||
      (loops.inner.depth == 1 && columns.stride[0] == 1 && columns.stride[1] == 1);
  const bool one_line = loops.indices.depth == 1 && loops.indices.levels[0].stride[1] == 0;
  if (!one_line || !contiguous || columns.size * itemsize >= 64) return nullptr;
  return kByPower[63 - __builtin_clzll(columns.size * itemsize)];
}

template <class T>
void move_slices(T* out, T* x, const Move* moves, int64_t count, const Loop& inner,
                 bool streaming) {
  const Loop::Level columns = inner.level(0);
  const Loop::Level rows = inner.level(1);
  if (inner.depth == 0) {
    for (int64_t i = 0; i < count; ++i) write(out + moves[i].to, read<T>(x + moves[i].from));
  } else if (inner.depth == 1 && columns.stride[0] == 1 && columns.stride[1] == 1) {
    for (int64_t i = 0; i < count; ++i) {
      const T* in = x + moves[i].from;
      const T* next = x + moves[lesser(i + 1, count - 1)].from;
      generate(out + moves[i].to, columns.size, streaming, [in, next](int64_t at, auto width) {
        __builtin_prefetch(next + at, 0, 2);
        return load(in + at, width);
      });
    }
  } else {
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t plane = 0; plane < inner.count(2); ++plane) {
        const Loop::Offsets at = inner.at(plane, 2);
        copy_tile({out + moves[i].to + at.of[0], rows.stride[0], columns.stride[0]},
                  {x + moves[i].from + at.of[1], rows.stride[1], columns.stride[1]}, rows.size,
                  columns.size, sizeof(T));
      }
    }
  }
}

// The positions that one task of `put` writes: those whose bits under the mask have this value.
struct Positions {
  int64_t mask;
  int64_t value;
};

// As resolve(), for `put`. Returns how many moves there are, since some indices are skipped.
int64_t resolve_reversed(Move* moves, const PutCall& call, const TakeLoops& loops, Positions share,
                         int64_t first, int64_t count) {
  const Loop::Level line = loops.indices.level(0);
  const int64_t size = loops.axis_size;
  int64_t kept = 0;
  for (int64_t done = 0; done < count;) {
    const Loop::Offsets at = loops.indices.at(first + done);
    const int64_t length = lesser(count - done, line.size - (first + done) % line.size);
    for (int64_t i = 0; i < length; ++i) {
      int64_t index = call.indices.data<int64_t>()[at.of[2] + i * line.stride[2]];
      asm("" : "+r"(index));
      const int64_t position = index + (size & index >> 63);
      if (static_cast<uint64_t>(position) >= static_cast<uint64_t>(size)) continue;
      moves[kept] = {at.of[1] + i * line.stride[1] + position * loops.axis_stride,
                     at.of[0] + i * line.stride[0]};
      kept += (position & share.mask) == share.value ? 1 : 0;
    }
    done += length;
  }
  return kept;
}

}  // namespace

// Each task goes through all the indices in order, and writes only its own positions. So the last
// of a repeated index counts.
void compute(const PutCall& call) {
  TakeLoops loops = loops_of(indexing(call));
  // move_slices() has its target as operand 0.
  for (int index = 0; index < loops.inner.depth; ++index) {
    const Loop::Level level = loops.inner.levels[index];
    loops.inner.levels[index] = {level.size, {level.stride[1], level.stride[0]}};
  }
  const TensorView& out = call.out;
  const int64_t count = loops.indices.count();
  const int64_t slice = loops.inner.count();
  const int64_t lines = loops.outer.count();
  const int64_t most_parts = lesser(call.context.threads() / lines, count * slice / kGrain);
  const int64_t parts = int64_t{1} << (63 - __builtin_clzll(greater<int64_t>(1, most_parts)));
  // Short slices stay together in runs of 64, so that tasks share few cache lines.
  const int shift = slice * out.itemsize() < kCacheLine ? 6 : 0;
  const bool streaming = call.values.numel() * out.itemsize() >= kStreamingBytes;
  const int64_t grain = ceil_div(kGrain / count, slice + 2);
  with_bits(out.itemsize(), [&](auto tag) {
    using T = typename decltype(tag)::type;
    call.context.parallel_for(lines * parts, grain, [&](int64_t begin, int64_t end) {
      Move moves[kBatch];
      for (int64_t task = begin; task < end; ++task) {
        const Loop::Offsets at = loops.outer.at(task / parts);
        const Positions share{(parts - 1) << shift, task % parts << shift};
        for (int64_t first = 0; first < count; first += kBatch) {
          const int64_t kept =
              resolve_reversed(moves, call, loops, share, first, lesser(kBatch, count - first));
          move_slices(out.data<T>() + at.of[1], call.values.data<T>() + at.of[0], moves, kept,
                      loops.inner, streaming);
        }
      }
      if (streaming) finish_streaming();
    });
  });
}

void compute(const TakeCall& call) {
  const TakeLoops loops = loops_of(indexing(call));
  const TensorView& out = call.out;
  const int64_t count = loops.indices.count();
  // Every index is checked before anything is written, so a bad one leaves the output as it was.
  Move checked[kBatch];
  check_indices(checked, call, loops);
  const bool narrow = call.indices.dtype() == DType::Int32;
  const Gather gather =
      (narrow ? short_gather_for<int32_t> : short_gather_for<int64_t>)(loops, out.itemsize());
  const bool streaming = out.numel() * out.itemsize() >= kStreamingBytes;
  const int64_t grain = ceil_div(kGrain, loops.inner.count() + 2);
  with_bits(out.itemsize(), [&](auto tag) {
    using T = typename decltype(tag)::type;
    call.context.parallel_for(loops.outer.count() * count, grain, [&](int64_t begin, int64_t end) {
      Move moves[kBatch];
      while (begin < end) {
        const Loop::Offsets at = loops.outer.at(begin / count);
        const int64_t first = begin % count;
        const int64_t length = lesser(kBatch, lesser(end - begin, count - first));
        T* to = out.data<T>() + at.of[0];
        T* from = call.x.data<T>() + at.of[1];
        if (gather != nullptr) {
          gather(reinterpret_cast<char*>(to), reinterpret_cast<char*>(from), call, loops, first,
                 length);
        } else {
          // One batch is still at hand from the check.
          if (count > kBatch) resolve(moves, call, loops, first, length);
          move_slices(to, from, count > kBatch ? moves : checked + first, length, loops.inner,
                      streaming);
        }
        begin += length;
      }
      if (streaming) finish_streaming();
    });
  });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
